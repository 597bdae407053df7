# 网络安全等级保护第三级
name: MLPS level 3
checks:
  - {title: Personal information is removed, refers_to: GB/T 22239-2019 个人信息保护, redacts: [NAME, PHONE, ID_NUMBER, ADDRESS, CARD]}
  - {title: Authentication data is removed, refers_to: 剩余信息保护, redacts: [SECRET]}
  - {title: Changes to data and audit records can be detected, refers_to: 安全审计、数据完整性, signed: true}
  - {title: The store is encrypted, refers_to: 数据保密性}
  - {title: The store is backed up at another site, refers_to: 数据备份恢复}
