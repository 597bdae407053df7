"""Maps the labels of named-entity and de-identification models to redaction's types."""

import re
from collections.abc import Iterable

from sievework.errors import UsageError

# CoNLL, OntoNotes, i2b2, Presidio, AI4Privacy, OpenAI's privacy filter, MSRA and CLUENER.
_LABELS_BY_TYPE = {
    "NAME": (
        "PER PERS PERSON NAME NR PATIENT STAFF HCW DOCTOR GIVENNAME SURNAME FIRSTNAME LASTNAME "
        "MIDDLENAME FULLNAME FAMILYNAME USERNAME NAMESTUDENT ACCOUNTNAME"
    ),
    "PLACE": "LOC GPE FAC LOCATION NS CITY COUNTY STATE COUNTRY SCENE LOCATIONOTHER",
    "ADDRESS": (
        "ADDRESS STREET STREETADDRESS SECONDARYADDRESS SECADDRESS BUILDING BUILDINGNUM "
        "BUILDINGNUMBER ZIP ZIPCODE POSTCODE GEOCOORD COORDINATE NEARBYGPSCOORDINATE"
    ),
    "INSTITUTION": (
        "ORG ORGANIZATION ORGANISATION NT HOSP HOSPITAL COMPANY COMPANYNAME CORPORATION PATORG "
        "VENDOR GOVERNMENT"
    ),
    "DATE": "DATE DATETIME",
    "BIRTH_DATE": "DOB BOD DATEOFBIRTH BIRTHDATE",
    "AGE": "AGE",
    "EMAIL": "EMAIL EMAILADDRESS",
    "PHONE": "PHONE PHONENUM PHONENUMBER TEL TELEPHONENUM FAX FAXNUMBER",
    "URL": "URL URLPERSONAL",
    "IP_ADDRESS": "IP IPADDRESS IPV",
    "CARD": "CARD CREDITCARD CREDITCARDNUMBER CREDITCARDCVV MASKEDNUMBER",
    "IBAN": "IBAN IBANCODE",
    "SSN": "SSN USSSN SOCIALNUM SOCIALNUMBER",
    "MRN": "MRN MEDICALRECORD MEDICALRECORDNUMBER",
    "INSURANCE": "HEALTHPLAN HEALTHPLANBENEFICIARYNUMBER",
    "PASSPORT": "PASSPORT PASSPORTNUM USPASSPORT",
    "PLATE": "LICENSEPLATE VEHICLE VEHICLEVIN VEHICLEVRM",
    "DEVICE": "DEVICE MAC PHONEIMEI",
    "ID_NUMBER": "IDCARD IDCARDNUM TAXNUM LICENSE DRIVERLICENSE DRIVERLICENSENUM USDRIVERLICENSE",
    "SECRET": "SECRET PASS PASSWORD PIN APIKEY",
    "ACCOUNT": (
        "ACCOUNT ACCOUNTNUM ACCOUNTNUMBER USBANKNUMBER BITCOINADDRESS ETHEREUMADDRESS "
        "LITECOINADDRESS"
    ),
    "CODE": "ID IDNUM BIOID OTHERPHI",
}
_NON_IDENTIFYING_LABELS = (
    "O MISC NORP NRP LANGUAGE LAW EVENT PRODUCT WORKOFART CREATIVEWORK GROUP CARDINAL ORDINAL "
    "QUANTITY PERCENT MONEY TIME AMOUNT CURRENCY CURRENCYCODE CURRENCYNAME CURRENCYSYMBOL TITLE "
    "PREFIX SEX GENDER HEIGHT EYECOLOR PROFESSION OCCUPATION POSITION JOBTITLE JOBAREA JOBTYPE "
    "ORDINALDIRECTION USERAGENT BIC CREDITCARDISSUER CARDISSUER BOOK GAME MOVIE EDU PRO RACE CONT"
)
_TYPE_BY_LABEL: dict[str, str | None] = dict.fromkeys(_NON_IDENTIFYING_LABELS.split()) | {
    label: type_name for type_name, labels in _LABELS_BY_TYPE.items() for label in labels.split()
}


def map_labels(labels: Iterable[str], model_name: str) -> dict[str, str]:
    """Return the identifier type of each of `labels` that has one.

    Raise UsageError if a label is unknown, or if none is identifying.
    """
    normalized_labels = {
        label: re.sub(r"^(?:[BIESLUM][-_])?(?:PRIVATE_)?|[\W\d_]", "", label.upper())
        for label in labels
    }
    unknown_labels = sorted(
        label
        for label, normalized_label in normalized_labels.items()
        if normalized_label not in _TYPE_BY_LABEL
    )
    type_by_label = {
        label: type_name
        for label, normalized_label in normalized_labels.items()
        if (type_name := _TYPE_BY_LABEL.get(normalized_label))
    }
    if unknown_labels or not type_by_label:
        reported_labels = (unknown_labels or list(normalized_labels))[:10]
        raise UsageError(
            f"Redaction cannot use the model {model_name}: its labels {', '.join(reported_labels)} "
            "map to no known type of identifier. Set redact.models to a model with labels such as "
            "PER, LOC and ORG, or rename the labels in the model's config."
        )
    return type_by_label
