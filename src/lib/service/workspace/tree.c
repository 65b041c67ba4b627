/* tree.c: the script that lists a tree, the parser of its listing, and the comparison.
 *
 * A file's name may hold any byte but NUL, and the programs of BusyBox cannot end their records with one. So
 * the listing has three kinds of record, in any order:
 *
 *   m MODE SIZE UID:GID PATH//\n   From stat, for every file. No name holds a slash, so that end is certain.
 *   DIGEST  PATH\n                 From sha256sum, for a regular file whose path it need not escape.
 *   c PATH\0CONTENTS\0             For the other regular files and for links, at the cost of a process each.
 */
#include "lib/service/workspace/tree.h"

#include <sys/stat.h>

#include "lib/service/workspace/script.h"

#define DIGEST_LENGTH 64

/* It walks three times, because in BusyBox a test that follows "-exec ... +" is never reached. */
static const char script[] = SCRIPT_NEEDS("find stat sha256sum readlink") SCRIPT_WALKS
        "export LC_ALL=C; disk=$1; shift\n"
        "[ -e \"$top\" ] || exit 0\n"
        "[ \"$(stat -L -c %d \"$top\")\" = \"$(stat -c %d \"$disk\")\" ] ||\n"
        "  { echo \"$top is not on the sandbox's disk, so it cannot be compared\" >&2; exit 1; }\n"
        "odd='*[[:cntrl:]\\\\]*'\n"
        "walk \"$@\" ! -type d -exec stat -c 'm %f %s %u:%g %n//' {} +\n"
        "walk \"$@\" -type f ! -path \"$odd\" -exec sha256sum {} +\n"
        "walk \"$@\" \\( -type l -o -type f -path \"$odd\" \\) -exec /bin/sh -c 'for path; do\n"
        "    if [ -L \"$path\" ]; then contents=$(readlink \"$path\")\n"
        "    else contents=$(sha256sum <\"$path\") && contents=${contents%% *}\n"
        "    fi && printf \"c %s\\0%s\\0\" \"$path\" \"$contents\"\n"
        "  done' sh {} + || true\n";

void tree_done(Tree *tree) {
        free(tree->files);
        *tree = (Tree) {};
}

json_t *tree_command(const char *top, const char *disk, const json_t *exclude) {
        auto_json json_t *arguments = json_pack("[ss]", top, disk), *skip = find_skipping(exclude);

        return json_array_extend(arguments, skip) < 0 ? NULL : script_command(script, TAKE_PTR(arguments));
}

/* The part of the listing that is still to be parsed. */
typedef struct Rest {
        char *start, *end;
} Rest;

/* Gives the text up to the next terminator as a string, and moves past both. NULL if there is none. */
static char *take_until(Rest *rest, const char *terminator, size_t length) {
        char *text = rest->start, *found = memmem(text, (size_t) (rest->end - text), terminator, length);

        if (!found)
                return NULL;

        *found = '\0';
        rest->start = found + length;
        return text;
}

static int parse_status(Rest *rest, TreeFile *ret) {
        const char *mode = take_until(rest, " ", 1), *size = take_until(rest, " ", 1);

        ret->owner = take_until(rest, " ", 1);
        ret->path = take_until(rest, "//\n", 3);
        if (!ret->path || !text_is_made_of(mode, LOWER_HEX, 1, 4) ||
            !text_is_made_of(ret->owner, DIGITS ":", 3, 21) || parse_decimal(size, INT64_MAX, &ret->size) < 0)
                return -EBADMSG;

        ret->mode = (unsigned) strtoul(mode, NULL, 16);
        return 0;
}

static int parse_record(Rest *rest, TreeFile *ret) {
        const char *first = take_until(rest, " ", 1);

        *ret = (TreeFile) {};
        if (streq(first, "m"))
                return parse_status(rest, ret);

        if (streq(first, "c")) {
                ret->path = take_until(rest, "", 1);
                ret->contents = take_until(rest, "", 1);
        } else if (text_is_made_of(first, LOWER_HEX, DIGEST_LENGTH, DIGEST_LENGTH)) {
                ret->path = startswith(take_until(rest, "\n", 1), " ");
                ret->contents = first;
        }
        return ret->path && ret->contents ? 0 : -EBADMSG;
}

/* A file's status comes before its contents. */
static int compare_records(const void *a, const void *b) {
        const TreeFile *first = a, *second = b;

        return strcmp(first->path, second->path) ?: !first->owner - !second->owner;
}

/* Leaves one entry for each file that has a status. A file that came or went during the walk may lack one. */
static size_t join_records(TreeFile *records, size_t count) {
        size_t kept = 0;

        if (count > 0)
                qsort(records, count, sizeof(TreeFile), compare_records);
        for (size_t i = 0; i < count; i++)
                if (kept > 0 && streq(records[kept - 1].path, records[i].path))
                        records[kept - 1].contents = records[i].contents;
                else if (records[i].owner)
                        records[kept++] = records[i];
        return kept;
}

int tree_parse(Buffer *listing, Tree *ret) {
        auto_buffer Buffer records = {};
        size_t count = 0;

        if (listing->size == 0) {
                *ret = (Tree) {};
                return 0;
        }

        char *start = listing->memory + listing->start;
        for (Rest rest = { start, start + listing->size }; rest.start < rest.end; count++) {
                TreeFile record;

                int r = count < 2 * TREE_FILES_MAX ? parse_record(&rest, &record) : -E2BIG;
                if (r >= 0)
                        r = buffer_append(&records, &record, sizeof(record));
                if (r < 0)
                        return r;
        }

        ret->files = (void *) TAKE_PTR(records.memory);
        ret->count = join_records(ret->files, count);
        return 0;
}

bool tree_change_alters_contents(TreeChange change) {
        const TreeFile *before = change.before, *after = change.after;

        return !before || !after || (before->mode & S_IFMT) != (after->mode & S_IFMT) ||
               before->size != after->size ||
               (before->contents && after->contents && !streq(before->contents, after->contents));
}

static bool is_change(TreeChange change) {
        return tree_change_alters_contents(change) || change.before->mode != change.after->mode ||
               !streq(change.before->owner, change.after->owner);
}

int tree_compare(const Tree *before, const Tree *after, int (*take)(TreeChange change, void *userdata),
                 void *userdata) {
        int r = 0;

        for (size_t i = 0, j = 0; r >= 0 && (i < before->count || j < after->count);) {
                int order = i == before->count  ? 1
                            : j == after->count ? -1
                                                : strcmp(before->files[i].path, after->files[j].path);
                TreeChange change = { order <= 0 ? &before->files[i++] : NULL,
                                      order >= 0 ? &after->files[j++] : NULL };

                if (is_change(change))
                        r = take(change, userdata);
        }
        return r;
}
