name: PCI DSS 4
checks:
  - {title: Card numbers are not stored, refers_to: Requirement 3.5, redacts: [CARD]}
  - {title: Passwords and keys are not stored, refers_to: Requirement 8.3, redacts: [SECRET]}
  - {title: Changes to the audit log can be detected, refers_to: Requirement 10.3, signed: true}
  - {title: No track data or PIN block is present, refers_to: Requirement 3.3}
  - {title: Inputs with account data have a retention rule, refers_to: Requirement 3.2}
