aws_sources = files(
  'arn.c',
  'identity.c',
  'region.c',
  'request.c',
)

needs = [lib_base, dependency('libcurl')]
aws_archive = static_library('aws', aws_sources, dependencies: needs)
lib_aws = declare_dependency(link_with: aws_archive, dependencies: needs)
