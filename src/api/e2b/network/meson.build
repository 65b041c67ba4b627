api_sources += files(
  'egress_proxy.c',
  'network.c',
  'ranges.c',
  'sealing.c',
  'secrets.c',
  'transforms.c',
)
