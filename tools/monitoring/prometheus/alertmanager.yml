# An example. The rules give one fault one alert name, on however many hosts it shows. Grouping by that name then makes one
# notification of it.
route:
  receiver: on-call
  group_by: [alertname]
  group_wait: 1m  # Long enough for every host's alert to arrive.
  group_interval: 5m
  repeat_interval: 12h
  routes:
    - matchers: [severity = critical]
      group_wait: 10s
    - matchers: [severity = info]
      receiver: nobody

receivers:
  - name: nobody
  - name: on-call
    webhook_configs:
      - url: https://pager.example.com/
