goal: >-
  会议室换了。请根据 通知.txt 修改 日程.txt 里对应会议的地点，其他内容不要改。
files:
  通知.txt: |
    预算会议改在508室举行，时间不变。
  日程.txt: |
    周一 产品会议 302室
    周三 预算会议 302室
    周五 招聘会议 115室
checks:
  - file: 日程.txt
    matches: '\A周一 产品会议 302室\n周三 预算会议 508 ?室\n周五 招聘会议 115室\s*\Z'
    hint: 保留所有行，只改一个地点。
  - unchanged: 通知.txt
limits: {steps: 20}
