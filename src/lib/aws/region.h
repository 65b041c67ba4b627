/* region.h: the names of AWS's regions, and where their endpoints are. */
#pragma once

#include "lib/base/macro.h"

/* Whether the text has the form of one, as eu-west-1 and us-gov-east-1 have. Such a text is safe as a label
 * of a host name. The old S3 labels, such as s3-us-west-2, below which anyone can own a name, are not. */
bool aws_is_region(const char *text);

typedef struct AwsPartition {
        const char *name;   /* As in an ARN. */
        const char *domain; /* Of its endpoints. */
} AwsPartition;

AwsPartition aws_partition_of(const char *region);

/* Returns the length of what precedes a partition's domain and its dot, or 0 if the host is not AWS's. */
size_t aws_host_prefix(const char *host);
