name: GDPR
checks:
  - {title: Contact details are removed, refers_to: Art. 5(1)(c), redacts: [EMAIL, PHONE, ADDRESS]}
  - {title: Identification numbers are removed, refers_to: Art. 4(1), redacts: [ID_NUMBER, PASSPORT, PLATE, IBAN, CARD]}
  - {title: Online identifiers are removed, refers_to: Recital 30, redacts: [IP_ADDRESS]}
  - {title: Names are sought without a cue, refers_to: Art. 25, redacts: [NAME], settings: [redact.models]}
  - {title: No record stands out by its quasi-identifiers, refers_to: Recital 26, metric: k_anonymity, min: 5}
  - {title: Changes to the record of processing can be detected, refers_to: Art. 32, signed: true}
  - {title: The processing has a lawful basis, refers_to: Art. 6 and 9}
  - {title: Erasure reaches inputs and copies, refers_to: Art. 17}
