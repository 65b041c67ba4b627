/* ranges.c: subtracts IPv4 ranges from each other, and writes what is left in CIDR notation. */
#include "api/e2b/network/ranges.h"

#include <arpa/inet.h>

#include "lib/base/text.h"

#define MAPPED_BITS 96
#define ADDRESS_COUNT (UINT64_C(1) << 32)

typedef struct Range {
        uint64_t first, end; /* The end is the first address beyond it. */
} Range;

static bool range_parse(const char *text, Range *ret) {
        const char *slash = strchr(text, '/'), *address = FORMAT("%.*s", (int) strcspn(text, "/"), text);
        struct in6_addr six;
        uint32_t four;

        bool is_mapped = inet_pton(AF_INET6, address, &six) == 1 && IN6_IS_ADDR_V4MAPPED(&six);
        int64_t skipped = is_mapped ? MAPPED_BITS : 0, bits = skipped + 32;
        if (is_mapped)
                memcpy(&four, six.s6_addr + MAPPED_BITS / 8, sizeof(four));
        if ((!is_mapped && inet_pton(AF_INET, address, &four) != 1) ||
            (slash && parse_decimal(slash + 1, bits, &bits) < 0) || bits < skipped)
                return false;

        uint64_t size = ADDRESS_COUNT >> (bits - skipped);
        ret->first = ntohl(four) & ~(size - 1);
        ret->end = ret->first + size;
        return true;
}

bool ranges_have_everything(const json_t *texts) {
        Range range;

        for_each_text(text, texts)
                if (range_parse(text, &range) && range.end - range.first == ADDRESS_COUNT)
                        return true;
        return false;
}

static int append_as_cidrs(Range range, size_t max, json_t *out) {
        while (range.first < range.end) {
                int bits = 0;

                while (range.first % (ADDRESS_COUNT >> bits) != 0 ||
                       range.first + (ADDRESS_COUNT >> bits) > range.end)
                        bits++;
                if (json_array_size(out) >= max)
                        return -E2BIG;

                const char *cidr =
                        FORMAT("%s/%d", inet_ntoa((struct in_addr) { htonl((uint32_t) range.first) }), bits);
                if (json_array_append_new(out, json_pack("{ss}", "cidr", cidr)) < 0)
                        return -ENOMEM;
                range.first += ADDRESS_COUNT >> bits;
        }
        return 0;
}

static int by_first(const void *a, const void *b) {
        const Range *left = a, *right = b;

        return (left->first > right->first) - (left->first < right->first);
}

int ranges_subtract(const json_t *texts, const json_t *holes, size_t max, json_t *out) {
        auto_free Range *sorted = calloc(json_array_size(holes) + 1, sizeof(Range));
        size_t count = 0;
        Range rest;
        int r = 0;

        if (!sorted)
                return -ENOMEM;
        for_each_text(text, holes)
                count += range_parse(text, &sorted[count]);
        qsort(sorted, count, sizeof(Range), by_first);

        for_each_text(text, texts) {
                if (!range_parse(text, &rest))
                        continue;

                for (size_t i = 0; r >= 0 && i < count && sorted[i].first < rest.end; i++) {
                        r = append_as_cidrs((Range) { rest.first, sorted[i].first }, max, out);
                        rest.first = MAX(rest.first, sorted[i].end);
                }
                if (r >= 0)
                        r = append_as_cidrs(rest, max, out);
        }
        return r;
}
