# A static archive for each folder, so that a program takes only the objects that it uses, and only the shared libraries
# that those need. A library may use only those that are listed before it, which scripts/lint-layers checks.
subdir('base')
subdir('tar')
subdir('aws')
subdir('task')
subdir('ipc')
subdir('pki')
subdir('host')
subdir('rack')
subdir('db')
subdir('agent')
subdir('egress')
subdir('netpolicy')
subdir('model')
subdir('net')
subdir('http')
subdir('service')
subdir('settings')
subdir('node')

# What most daemons want.
lib_daemon = declare_dependency(dependencies: [lib_agent, lib_egress, lib_host, lib_model])
