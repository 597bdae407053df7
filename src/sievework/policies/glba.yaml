name: GLBA
checks:
  - {title: Account numbers are removed, refers_to: 15 U.S.C. 6802(d), redacts: [ACCOUNT, IBAN, CARD]}
  - {title: Customers' identifiers are removed, refers_to: 15 U.S.C. 6809(4), redacts: [SSN, ID_NUMBER, EMAIL, PHONE, ADDRESS, BIRTH_DATE]}
  - {title: Names are sought without a cue, refers_to: 15 U.S.C. 6809(4), redacts: [NAME], settings: [redact.models]}
  - {title: Tampering can be detected, refers_to: 16 CFR 314.4(c)(8), signed: true}
  - {title: The store is encrypted and its access is controlled, refers_to: 16 CFR 314.4(c)(1) and (3)}
  - {title: Old checkpoints and inputs are disposed of, refers_to: 16 CFR 314.4(c)(6)}
