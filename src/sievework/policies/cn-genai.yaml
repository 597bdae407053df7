# 生成式人工智能服务管理暂行办法
name: China generative AI
checks:
  - {title: Personal information is removed, refers_to: Art. 7(3), redacts: [NAME, PHONE, EMAIL, ID_NUMBER, ADDRESS]}
  - {title: Prohibited content is filtered, refers_to: Art. 4(1), settings: [filter.blocklist]}
  - {title: The text is not toxic, refers_to: Art. 4(1), metric: toxicity, max: 0.15}
  - {title: The text is of usable length, refers_to: Art. 7(4), metric: valid_length, min: 0.92}
  - {title: The text does not repeat itself, refers_to: Art. 7(4), metric: repetition, max: 0.008}
  - {title: The sources are lawful and infringe no rights, refers_to: Art. 7(1) and (2)}
  - {title: Labelling follows written rules and is sampled, refers_to: Art. 8}
