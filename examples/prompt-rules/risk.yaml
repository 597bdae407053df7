domain: financial news
task: Remove advertising from the record, and rate how much financial risk it reports.
constraints:
  - Keep every other word, number and name as it is.
  - 0 is no risk, and 100 is a default, a fraud or a collapse.
output:
  cleaned_text: {type: string}
  risk_score: {type: integer, minimum: 0, maximum: 100}
examples:
  - input: The lender missed a bond payment on Monday. Click here to subscribe!
    output: {cleaned_text: The lender missed a bond payment on Monday., risk_score: 90}
  - input: The company raised its dividend by two cents.
    output: {cleaned_text: The company raised its dividend by two cents., risk_score: 10}
  - input: Download our app now! Auditors found forged invoices at the retailer.
    output: {cleaned_text: Auditors found forged invoices at the retailer., risk_score: 90}
