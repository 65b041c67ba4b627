gateway_dependencies = [lib_daemon, lib_netpolicy, libssl, dependency('libcares'), dependency('libllhttp'), dependency('libnghttp2')]

# Apart from main.c, so that the unit tests and the fuzzers can link it.
lib_gateway = declare_dependency(
  link_with: static_library(
    'gateway',
    'audit.c',
    'control.c',
    'gateway.c',
    'seccomp.c',
    'udp.c',
    'dns/resolver.c',
    'dns/server.c',
    'http/exchange.c',
    'http/head.c',
    'http/http1.c',
    'http/http2.c',
    'http/refusal.c',
    'http/request_line.c',
    'http/response_head.c',
    'tcp/dial.c',
    'tcp/flow.c',
    'tcp/greeting.c',
    'tcp/serve.c',
    'tcp/socks.c',
    'tcp/stream.c',
    'tcp/throttle.c',
    'tcp/tls.c',
    'tcp/tunnel.c',
    dependencies: gateway_dependencies,
  ),
  dependencies: gateway_dependencies,
)

executable('space-gateway', 'main.c', dependencies: lib_gateway, install: true, install_dir: program_directory)
