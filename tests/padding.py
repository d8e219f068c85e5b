"""Unrelated rows of the same kind as a case's own, to surround them with."""

from faker import Faker

_LOCALES = {"umlauts": "de_DE", "german": "de_DE", "han": "zh_CN", "french": "fr_FR", "phone": "en_GB"}
_QUANTITIES = ("250 g", "1 kg", "500 ml", "2 L", "20 mg", "64GB", "6 Pack", "3 m")


def padding(case, count):
    fake = Faker(_LOCALES.get(case["name"].partition("-")[0], "en_US"))
    fake.seed_instance(1)

    def product():
        return f"{fake.last_name()} {fake.word().title()} {fake.word().title()} {fake.random_element(_QUANTITIES)}"

    makers = {
        "name": {"ocr": fake.company, "moj": fake.city}.get(case["name"][:3], fake.name),
        "first": fake.first_name,
        "last": fake.last_name,
        "dob": lambda: str(fake.date_object()),
        "phone": lambda: fake.numerify("01### ######" if case["name"].startswith("phone") else "(%##) %##-####"),
        "street": fake.street_address,
        "address": fake.street_address,
        "city": fake.city,
        "email": fake.company_email,
        "website": fake.url,
        "product": product,
        "item": product,
    }
    return [{"id": 1000 + at} | {column: makers[column]() for column in case["columns"]} for at in range(count)]
