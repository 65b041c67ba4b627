/* region.c: the form of a region's name, and the table of partitions. */
#include "lib/aws/region.h"

#include "lib/base/text.h"

#define LOWER_CASE "abcdefghijklmnopqrstuvwxyz"
#define REGION_MAX 32

/* The last one has all other regions. */
static const struct {
        const char *regions;
        AwsPartition partition;
} partitions[] = {
        { "cn-", { "aws-cn", "amazonaws.com.cn" } },
        { "eusc-", { "aws-eusc", "amazonaws.eu" } },
        { "us-gov-", { "aws-us-gov", "amazonaws.com" } },
        { "", { "aws", "amazonaws.com" } },
};

bool aws_is_region(const char *text) {
        size_t words = 0;

        if (!text || strlen(text) > REGION_MAX)
                return false;
        for (size_t length; (length = strspn(text, LOWER_CASE)) >= 2 && text[length] == '-'; words++)
                text += length + 1;
        return (words == 2 || words == 3) && text_is_made_of(text, DIGITS, 1, 2);
}

AwsPartition aws_partition_of(const char *region) {
        size_t i = 0;

        while (i + 1 < ELEMENTSOF(partitions) && !startswith(region, partitions[i].regions))
                i++;
        return partitions[i].partition;
}

size_t aws_host_prefix(const char *host) {
        for (size_t i = 0; i < ELEMENTSOF(partitions); i++) {
                const char *ending = FORMAT(".%s", partitions[i].partition.domain);

                if (strlen(host) > strlen(ending) && streq(host + strlen(host) - strlen(ending), ending))
                        return strlen(host) - strlen(ending);
        }
        return 0;
}
