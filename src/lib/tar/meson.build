# This is no archive, because the agent links libarchive statically and spacectl does not.
tar_source = files('tar.c')
