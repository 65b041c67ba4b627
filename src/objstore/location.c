/* location.c: reads the region and the bucket from the URLs of Amazon S3. Other stores' URLs say neither. */
#include "objstore/location.h"

#include "lib/aws/region.h"
#include "lib/base/text.h"

#define DEFAULT_REGION "us-east-1"
#define BUCKET_ALPHABET "abcdefghijklmnopqrstuvwxyz" DIGITS ".-"

/* Takes the labels before AWS's domain, as in BUCKET.s3.dualstack.REGION or the older BUCKET.s3-REGION. It
 * reads them from the right, and stops at S3's own, since a bucket's name may look like a region too. */
static Name region_among(const char *labels) {
        char *rest = FORMAT(".%s", labels);
        Name region = {};

        for (char *dot; (dot = strrchr(rest, '.')); *dot = '\0') {
                const char *label = startswith(dot + 1, "s3-") ?: dot + 1;

                if (aws_is_region(label))
                        text_set(region.text, "%s", label);
                if (region.text[0] || startswith(dot + 1, "s3"))
                        break;
        }
        return region;
}

static bool is_path_style(const char *labels, const char *region) {
        return STR_IN_SET(labels, "s3", FORMAT("s3.%s", region), FORMAT("s3-%s", region),
                          FORMAT("s3.dualstack.%s", region), FORMAT("s3-fips.%s", region),
                          FORMAT("s3-fips.dualstack.%s", region));
}

static int read_endpoint(const json_t *store, const char *address, Name *ret_region, Fault *fault) {
        const char *given = field_text(store, "region"), *path = strchrnul(address, '/');
        char *labels = FORMAT("%.*s", (int) strcspn(address, ":/"), address);

        text_to_lower(labels);
        labels[aws_host_prefix(labels)] = '\0';
        *ret_region = region_among(labels);

        /* The first word of each key would be taken for a bucket, which is someone else's. */
        if (is_path_style(labels, ret_region->text) && !path[strspn(path, "/")])
                return fail(fault, FAULT_INVALID, "the URL names no bucket");
        if (given && ret_region->text[0] && !streq(given, ret_region->text))
                return fail(fault, FAULT_INVALID, "the URL is in the region %s, and not in %s",
                            ret_region->text, given);
        return 0;
}

/* S3's certificate does not cover a host name with more labels, so a bucket with a dot goes into the path. */
static int expand(json_t *store, const char *address, Fault *fault) {
        const char *region = field_text(store, "region"), *path = strchrnul(address, '/');
        const char *bucket = FORMAT("%.*s", (int) (path - address), address);

        if (!text_is_made_of(bucket, BUCKET_ALPHABET, 3, 63))
                return fail(fault, FAULT_INVALID, "what follows s3:// is not the name of a bucket");
        if (!aws_is_region(region))
                return fail(
                        fault, FAULT_INVALID,
                        "s3:// means Amazon S3, which has no region %s; give another store's https:// URL",
                        region);

        const char *domain = aws_partition_of(region).domain;
        json_t *url = strchr(bucket, '.')
                              ? json_sprintf("https://s3.%s.%s/%s", region, domain, address)
                              : json_sprintf("https://%s.s3.%s.%s%s", bucket, region, domain, path);
        return json_object_set_new(store, "url", url) < 0 ? -ENOMEM : 0;
}

int location_complete(json_t *store, const char *node_region, Fault *fault) {
        const char *url = field_text_or(store, "url", ""), *short_form = startswith(url, "s3://");
        const char *address = startswith(url, "https://") ?: startswith(url, "http://");
        Name named = {};

        int r = address ? read_endpoint(store, address, &named, fault) : 0;
        if (r < 0)
                return r;

        const char *region = named.text[0] ? named.text : node_region ?: DEFAULT_REGION;
        if (!field(store, "region") && json_object_set_new(store, "region", json_string(region)) < 0)
                return -ENOMEM;
        return short_form ? expand(store, short_form, fault) : 0;
}
