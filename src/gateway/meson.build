gateway_dependencies = [lib_daemon, libssl, dependency('libcares'), dependency('libllhttp'), dependency('libnghttp2')]

# Apart from main.c, so that the unit tests and the fuzzers can link it.
lib_gateway = declare_dependency(
  link_with: static_library(
    'gateway',
    'audit.c',
    'bindings.c',
    'config.c',
    'confine.c',
    'dial.c',
    'dns.c',
    'exchange.c',
    'flow.c',
    'gateway.c',
    'greeting.c',
    'head.c',
    'http1.c',
    'http2.c',
    'link.c',
    'mask.c',
    'refusal.c',
    'resolver.c',
    'rules.c',
    'serve.c',
    'socks.c',
    'stream.c',
    'throttle.c',
    'tls.c',
    'tunnel.c',
    'udp.c',
    dependencies: gateway_dependencies,
  ),
  dependencies: gateway_dependencies,
)

executable('space-gateway', 'main.c', dependencies: lib_gateway, install: true, install_dir: program_directory)
