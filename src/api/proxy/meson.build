api_sources += files(
  'cell.c',
  'contexts.c',
  'guest_tls.c',
  'ports.c',
  'proxy.c',
  'tunnel.c',
)
