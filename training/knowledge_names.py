"""Common first names that the libraries have mostly in other scripts. A model wrote them down, by sex and region."""

_PUNJABI = """
amandeep amarjit baljit balwinder daljit davinder gagandeep gurdeep gurinder gurjit gurmeet gurpreet hardeep harinder
harjinder harjit harmeet harpreet jagjit jasbir jasdeep jaspreet jaswinder kuldeep kulwinder mandeep manjinder manjit
manmeet manpreet narinder navdeep paramjit parminder rajinder ravinder sukhdeep sukhjit sukhwinder surinder surjit
"""
"""These are given to both sexes."""

ROMANISED_NAMES = {
    "male": (
        _PUNJABI,
        """
        abhay abhijit abhinav abhishek aditya ajay ajit akash akhil alok aman amar amit anand anil ankit ankur anuj anup
        anurag arjun arun arvind ashish ashok ashwin atul avinash bharat bhaskar bhavesh chetan deepak dev devendra
        dhruv dilip dinesh ganesh gaurav gautam girish gopal govind hari harish harsh hemant hitesh jagdish jatin jayesh
        jitendra kailash kamlesh kapil karthik kishore krishna kunal lalit lokesh madhav mahendra mahesh manish manoj
        mayank mohan mohit mukesh murali narendra naresh naman naveen neeraj nikhil nilesh nishant nitin pankaj paresh
        pawan piyush prabhu pradeep prakash pramod pranav prasad prashant praveen prem puneet raghav rahul raj rajan
        rajat rajeev rajendra rajesh rajiv raju rakesh ram raman ramesh ranjit ravi ravindra rishi ritesh rohan rohit
        sachin sagar sandeep sanjay sanjeev santosh satish saurabh shankar shiv shyam siddharth sohan srinivas subhash
        sudhir sumit sunil suraj surendra suresh sushil tarun tushar uday umesh varun venkat venkatesh vijay vikas
        vikram vimal vinay vineet vinod vipin vishal vishnu vivek yash yogesh
        """,
        """
        abbas abdulaziz abdullah abdulrahman adel adnan akram amjad ammar anas arif ashraf asif ayman aziz badr bashir
        bassam bassem fadi fahad fahd faisal farhan farid faris fouad ghassan habib hamad hamdan hamed hani hatem hazem
        hisham hossam imad imran irfan issam iyad jaber jalal jamil kashif maher majed majid marwan mazen mounir nabil
        nader naji nasser nawaf nizar osama qasim rami rashid riad saad sabri sajid sameh saud shadi shahid sharif taha
        talal tamer tawfiq wael wahid walid wasim yahya yasser zahid zaid zaki ziad
        """,
        """
        anatoly arkady arseny artem artyom dmitry egor evgeny fedor fyodor gennady georgy gleb grigory ilya kirill
        leonid matvei pyotr rostislav ruslan semyon svyatoslav timofei valery vasily vitaly volodymyr vsevolod
        vyacheslav yakov yaroslav yevgeny yury
        """,
    ),
    "female": (
        _PUNJABI,
        """
        aarti aditi alka amrita ananya anjali anjana anju ankita anuradha anusha aparna archana aruna asha babita
        bharti bhavna deepa deepika deepti divya gayatri geeta hema indu isha jaya jyoti kajal kalpana kamala kamini
        kavita kavya komal kriti lalita lata madhu madhuri mala mamta manisha manju meena meenakshi megha namita
        namrata nandini neelam neeta neetu neha nidhi nirmala nisha nitu padma pallavi payal pooja poonam prachi preeti
        priya priyanka pushpa radha radhika rajni rani rashmi reena rekha renu renuka richa ritu riya rupa sangeeta
        sapna sarita saroj savita seema shalini shanti sheela shilpa shobha shreya shruti shweta smita smriti sneha
        sonal sonali sudha sujata sumitra sunita sushma swati tanvi uma urmila usha vandana varsha veena vidya vinita
        """,
        """
        abeer afaf amani amira asma basma bushra dalal dalia doaa fadia faiza farah farida fatin ghada hadeel haifa
        hala halima hanan hiba houda jamila lama lamia lubna maha maisa malak manal marwa nabila nahla naima najla
        najwa nawal nisreen noha noura rabia randa rania rasha rawan reem ruba sabah sahar salwa samar samia samira
        sawsan shaima siham souad sumaya wafa warda yusra zahra zainab zeina
        """,
        """
        alevtina alyona arina darya elizaveta evgenia galina ksenia lyubov lyudmila nadezhda oksana olesya polina raisa
        svetlana taisia ulyana varvara vasilisa yelena yevgenia zhanna zinaida zoya
        """,
    ),
}
