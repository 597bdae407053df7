name: HIPAA
checks:
  - {title: Names are removed, refers_to: 45 CFR 164.514(b)(2)(i)(A), redacts: [NAME], settings: [redact.models]}
  - {title: Places smaller than a state are removed, refers_to: 164.514(b)(2)(i)(B), redacts: [ADDRESS, PLACE]}
  - {title: Dates and ages over 89 are removed, refers_to: 164.514(b)(2)(i)(C), redacts: [DATE, BIRTH_DATE, AGE]}
  - {title: Telephone and fax numbers and e-mail addresses are removed, refers_to: 164.514(b)(2)(i)(D)-(F), redacts: [PHONE, EMAIL]}
  - {title: Personal and record numbers are removed, refers_to: 164.514(b)(2)(i)(G)-(K), redacts: [SSN, MRN, INSURANCE, ACCOUNT, ID_NUMBER]}
  - {title: Vehicle and device identifiers are removed, refers_to: 164.514(b)(2)(i)(L)-(M), redacts: [PLATE, DEVICE]}
  - {title: URLs and IP addresses are removed, refers_to: 164.514(b)(2)(i)(N)-(O), redacts: [URL, IP_ADDRESS]}
  - {title: Other identifying codes are removed, refers_to: 164.514(b)(2)(i)(R), redacts: [CODE]}
  - {title: Alteration can be detected, refers_to: 164.312(c), signed: true}
  - {title: No biometric identifier or photograph is present, refers_to: 164.514(b)(2)(i)(P)-(Q)}
  - {title: Nobody knows of a way to identify a patient, refers_to: 164.514(b)(2)(ii)}
