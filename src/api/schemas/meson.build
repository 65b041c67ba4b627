# The schemas of the APIs' bodies, by subject. The native ones share their names, and refer to each other.

documents = {
  'native': files(
    'account.json',
    'activity.json',
    'common.json',
    'guest.json',
    'network.json',
    'node.json',
    'policy.json',
    'sandbox.json',
    'template.json',
  ),
  'e2b': files('e2b.json'),
}

foreach name, inputs : documents
  api_sources += custom_target(
    input: inputs,
    output: name + '-schemas.c',
    command: ['jq', '--slurp', '--raw-output', '--arg', 'name', name, '--from-file', files('embed.jq'), '@INPUT@'],
    capture: true,
  )
endforeach
