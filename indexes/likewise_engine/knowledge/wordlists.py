"""The words that no library lists well. Commas part the groups, and slashes part a group's equivalents."""

from collections.abc import Iterator

LEGAL_FORMS = """
incorporated/inc, corporation/corp, company/co/cie, limited/ltd/ltda, llc/limited liability company,
llp/limited liability partnership, lp/limited partnership, plc/public limited company, proprietary/pty, private/pvt/pte,
gmbh/gesellschaft mit beschränkter haftung, ag/aktiengesellschaft, kg/kommanditgesellschaft, kgaa, ohg, mbh,
sa/société anonyme/sociedad anónima, sarl, sas, srl, spa, sl, bv/besloten vennootschap, nv/naamloze vennootschap,
ab/aktiebolag, oy, oyj, aps, asa, kk/kabushiki kaisha, bhd/berhad, sdn, pllc, ооо, оао, зао, пао, ао
"""

STREET_TYPES = """
street/st/str, avenue/ave/av, road/rd, drive/dr, lane/ln, boulevard/blvd/bd, court/ct, place/pl, circle/cir,
terrace/ter/terr/tce, highway/hwy, parkway/pkwy/pky, square/sq, trail/trl, crescent/cres, close/cl, way/wy, alley/aly,
expressway/expy, freeway/fwy, turnpike/tpke, route/rte/rt, plaza/plz, crossing/xing, circuit/cct, parade/pde,
yard/yd, straße/str, platz/pl, gasse, weg, allee, straat/str, laan/ln, plein/pln, rue/r, chemin/ch/che, impasse/imp,
allée/all, cours/crs, quai, faubourg/fbg/fg, calle/cl/c, avenida/av/avda/avd, plaza/pza, paseo/pso, carretera/ctra,
carrer, camino/cno, rua/r, travessa/tv/trav, praça/pça, estrada/estr, via/v, viale/vle, piazza/pza/pzza, corso/cso,
largo/lgo, ulica/ul, aleja/al, aleje/al, plac/pl, osiedle/os, ulice/ul, náměstí/nám, gatan/g, vägen/v, gade, vej,
gata/gt, veien/vn, katu, utca/u, strada/str, caddesi/cad/cd, sokak/sok/sk, sokağı/sok/sk, mahallesi/mah/mh,
улица/ул, проспект/пр/просп, переулок/пер, бульвар/бул, шоссе/ш, вулиця/вул
"""

ADDRESS_WORDS = """
apartment/apt/flat/appartement/appt/app/apto/wohnung/whg, suite/ste, floor/fl/étage/etg/piso/andar, building/bldg,
bâtiment/bât, room/rm, unit, number/no/nr/num, po box/post office box/pob/box/postbox, postfach/pf,
boîte postale/bp, apartado/apdo/apartado de correos, casella postale/cp, caixa postal/cp, postbus/pb, postboks/pb,
skrytka pocztowa/skr poczt, postilokero/pl, дом/д, квартира/кв, корпус/корп/к, lokal/lok, interno/int,
市, 省, 县, 縣, 県, 区, 區, 号, 號
"""

SMALL_WORDS = """
the, of, and, for, in, on, at, to, with, by, an, de, du, des, del, la, le, les, el, los, las, der, die, das, und, et,
van, von, di, da, do, dos, den, al, bin, ibn, nd, rd, th, ème, er, ère, eme
"""

TITLES = """
mr/mister, mrs, ms, miss, dr/doctor, prof/professor, sir, phd, md, esq, ing, dipl, mag, mgr, mme, mlle, sra, srta, sig,
dhr, mevr, herr, frau, dott, ssa, avv, dra, lic, drs, mudr, judr, inż, madame, monsieur, señor, señora,
signor, signora
"""

ABBREVIATIONS = """
saint/st, sainte/ste, mount/mt, mountain/mtn, fort/ft, point/pt, heights/hts, center/centre/ctr, junction/jct,
creek/crk, lake/lk, ridge/rdg, valley/vly, village/vlg, springs/spgs, station/stn/sta, gardens/gdns, harbor/harbour/hbr,
grove/grv, cove/cv, view/vw, hill/hl, park/pk, island/is/isl, university/univ/uni, institute/inst, department/dept,
association/assn/assoc, international/intl, national/natl, manufacturing/mfg, management/mgmt, services/svcs,
service/svc, brothers/bros, government/govt, hospital/hosp, laboratories/labs, laboratory/lab, technology/tech,
technologies/tech, group/grp, holdings/hldgs, systems/sys, volume/vol, chapter/ch/chap, edition/ed, part/pt,
versus/vs, theater/theatre, united states/us/usa/united states of america, united kingdom/uk
"""

MARKERS = """
north/n, south/s, east/e, west/w, northeast/ne, northwest/nw, southeast/se, southwest/sw, junior/jr/jnr, senior/sr/snr,
filho, neto, hijo, fils, père, bis, quater, pro, max, mini, plus, ultra, lite, xs, xl, xxl, xxxl,
upper, lower, left, right, men/mens, women/womens, male/m, female/f,
one/1/i, two/2/ii, three/3/iii, four/4/iv, five/5/v, six/6/vi, seven/7/vii, eight/8/viii, nine/9/ix, ten/10/x,
eleven/11/xi, twelve/12/xii, 13/xiii, 14/xiv, 15/xv, 16/xvi, 17/xvii, 18/xviii, 19/xix, twenty/20/xx,
first/1st, second/2nd, third/3rd, fourth/4th, fifth/5th, sixth/6th, seventh/7th, eighth/8th, ninth/9th, tenth/10th
"""
"""Words that, like numbers, tell one thing from its neighbour: a near spelling is another word, not a typo."""

NOT_NICKNAMES = """
aaron/erin, alice/lisa, alicia/lisa, amelia/emily, amos/moses, anna/hannah, ashley/leah, benjamin/jamie, brenda/brandy,
carol/kara, catherine/casey, cecilia/sheila, charles/carl, charlotte/sherry, clara/claire/clare/clarissa,
courtney/curt, derrick/eric, eleanor/elaine/ellen, emily/emma, floyd/lloyd, fred/bill/billy/will/willie,
helen/aileen/eileen/elaine/eleanor/ellen, helena/aileen/eileen/elaine/eleanor/ellen, helene/ellen,
jane/jean/jeanne/jessie/virginia, janet/jessie, joanna/hannah, john/ian/ivan/jonathan/jonathon, joshua/joe, julia/jill,
kendrick/kenneth/kent, leon/lionel, louise/eliza/lois, luther/luke, margaret/gretchen, margarita/megan, mary/maureen,
michael/micah, patrick/peter, robert/bill/billy, roger/bob/bobby, roland/orlando, shirley/sherry, solomon/saul,
susan/hannah, susannah/hannah
"""
"""The `nicknames` package, made for old records, links each group's first name with the others. Today they are the
names of two people."""

PLACEHOLDERS = """
unknown, unk, n.a, none, null, nil, nan, missing, not available, not applicable, not known, not provided, not given,
not specified, not stated, unspecified, undefined, no name, no data, no address, no phone, no email, tbd, tba, blank,
empty, xxx, xxxx, xxxxx, xxxxxx, 00000, 99999, unbekannt, inconnu, desconocido
"""


def parse(text: str) -> Iterator[list[str]]:
    for group in text.split(","):
        yield group.strip().split("/")
