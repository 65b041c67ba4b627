/* extents.c: reads files' extents from their subvolume's tree, adds them up and compares them. */
#include "hostd/pool/extents.h"

#include <endian.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <linux/btrfs.h>
#include <linux/btrfs_tree.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "lib/base/paths.h"
#include "lib/base/text.h"
#include "lib/base/uuid.h"

#define SEARCH_SIZE MIB

static int add_piece(Buffer *pieces, uint64_t offset, const char *data, size_t size) {
        struct btrfs_file_extent_item item;

        if (size < sizeof(item))
                return 0;

        memcpy(&item, data, sizeof(item));
        if (item.type == BTRFS_FILE_EXTENT_INLINE || item.disk_bytenr == 0)
                return 0;

        Piece piece = { le64toh(item.disk_bytenr), le64toh(item.disk_num_bytes), offset,
                        le64toh(item.num_bytes), le64toh(item.offset) };
        return buffer_append(pieces, &piece, sizeof(piece));
}

int extents_list(int fd, Buffer *pieces) {
        auto_free struct btrfs_ioctl_search_args_v2 *search = malloc(sizeof(*search) + SEARCH_SIZE);
        struct stat status;

        if (!search || fstat(fd, &status) < 0)
                return negative_errno();

        for (uint64_t offset = 0;;) {
                /* The tree 0 is that of the subvolume which the descriptor is in. */
                search->buf_size = SEARCH_SIZE;
                search->key = (struct btrfs_ioctl_search_key) { .min_objectid = status.st_ino,
                                                                .max_objectid = status.st_ino,
                                                                .min_type = BTRFS_EXTENT_DATA_KEY,
                                                                .max_type = BTRFS_EXTENT_DATA_KEY,
                                                                .min_offset = offset,
                                                                .max_offset = UINT64_MAX,
                                                                .max_transid = UINT64_MAX,
                                                                .nr_items = UINT32_MAX };
                int r = checked(ioctl(fd, BTRFS_IOC_TREE_SEARCH_V2, search));
                if (r < 0 || search->key.nr_items == 0)
                        return r;

                const char *next = (const char *) search->buf;
                for (uint32_t i = 0; i < search->key.nr_items; i++) {
                        struct btrfs_ioctl_search_header header;

                        memcpy(&header, next, sizeof(header));
                        r = add_piece(pieces, header.offset, next + sizeof(header), header.len);
                        if (r < 0)
                                return r;
                        next += sizeof(header) + header.len;
                        offset = header.offset + 1;
                }
        }
}

/* fdatasync() is not enough: btrfs returns from it once the data is on disk, and records the extents later.
 * FIEMAP_FLAG_SYNC waits for that too, in the whole file whatever range is asked for. */
int extents_settle(int fd) {
        return checked(
                ioctl(fd, FS_IOC_FIEMAP, &(struct fiemap) { .fm_length = 1, .fm_flags = FIEMAP_FLAG_SYNC }));
}

/* The rest of the piece or the hole that the offset is in. A hole has no extent. The index passes over the
 * pieces before it, so offsets must rise from call to call. */
static Piece piece_from(const Buffer *pieces, size_t *index, uint64_t offset, uint64_t file_size) {
        const Piece *all = pieces_begin(pieces);

        while (*index < pieces_count(pieces) && all[*index].offset + all[*index].size <= offset)
                ++*index;
        if (*index == pieces_count(pieces))
                return (Piece) { .size = file_size - offset };

        Piece piece = all[*index];
        if (piece.offset > offset)
                return (Piece) { .size = MIN(piece.offset, file_size) - offset };

        piece.offset_in_extent += offset - piece.offset;
        piece.size = MIN(piece.offset + piece.size, file_size) - offset;
        return piece;
}

/* Data that has no extent yet would pass for a hole or for older data. */
static int list_synced(int fd, Buffer *pieces, uint64_t *ret_size) {
        struct stat status;

        if (extents_settle(fd) < 0 || fstat(fd, &status) < 0)
                return negative_errno();

        *ret_size = (uint64_t) status.st_size;
        return extents_list(fd, pieces);
}

int extents_in_common(int fd, int other, Buffer *ranges) {
        auto_buffer Buffer ours = {}, theirs = {};
        uint64_t size = 0, other_size = 0;
        size_t our_index = 0, their_index = 0;

        int r = list_synced(fd, &ours, &size);
        if (r >= 0)
                r = list_synced(other, &theirs, &other_size);
        if (r >= 0 && size != other_size)
                r = -EINVAL;

        for (FileRange range = {}; r >= 0 && range.offset < size; range.offset += range.size) {
                Piece a = piece_from(&ours, &our_index, range.offset, size),
                      b = piece_from(&theirs, &their_index, range.offset, size);

                range.size = MIN(a.size, b.size);
                if (a.extent == b.extent && a.offset_in_extent == b.offset_in_extent)
                        r = ranges_append(ranges, range);
        }
        return r;
}

static int compare_extents(const void *left, const void *right) {
        const Piece *a = left, *b = right;

        return (a->extent > b->extent) - (a->extent < b->extent);
}

static int compare_pieces(const void *left, const void *right) {
        const Piece *a = left, *b = right;

        return compare_extents(a, b) ?: (a->offset > b->offset) - (a->offset < b->offset);
}

void pieces_sort(Buffer *pieces) {
        if (pieces->size > 0)
                qsort(pieces_begin(pieces), pieces_count(pieces), sizeof(Piece), compare_pieces);
}

/* Extents, as one piece of each. Clones have the same extents many times over, so the duplicates are dropped
 * whenever the array has doubled. */
typedef struct ExtentSet {
        Buffer pieces;
        size_t n_distinct;
} ExtentSet;

static void extent_set_done(ExtentSet *set) {
        buffer_done(&set->pieces);
}

static void drop_duplicates(ExtentSet *set) {
        Piece *all = pieces_begin(&set->pieces);

        pieces_sort(&set->pieces);
        set->n_distinct = 0;
        for (size_t i = 0; i < pieces_count(&set->pieces); i++)
                if (i == 0 || all[i].extent != all[set->n_distinct - 1].extent)
                        all[set->n_distinct++] = all[i];
        set->pieces.size = set->n_distinct * sizeof(Piece);
}

static int add_file(ExtentSet *set, int fd) {
        int r = extents_list(fd, &set->pieces);

        if (pieces_count(&set->pieces) > 2 * set->n_distinct)
                drop_duplicates(set);
        return r;
}

/* Returns 1, or 0 if the pool has nothing of that name. */
static int add_name(ExtentSet *set, const char *name) {
        auto_fd int fd = checked(open(FORMAT(POOL "/%s", name), O_RDONLY | O_NOFOLLOW | O_CLOEXEC));
        if (fd < 0)
                return fd == -ENOENT ? 0 : fd;

        auto_dir DIR *directory = fdopendir(fd);
        if (!directory)
                return (errno == ENOTDIR ? add_file(set, fd) : negative_errno()) ?: 1;

        /* What a VMM has saved into its machine's directory is the same as what its snapshot has. */
        const char *pattern = startswith(name, "machines/") ? "*.img" : "*";
        int parent = TAKE_FD(fd), r = 0;

        for (const struct dirent *entry; r >= 0 && (entry = readdir(directory));) {
                if (entry->d_type != DT_REG || fnmatch(pattern, entry->d_name, 0) != 0)
                        continue;

                auto_fd int file = checked(openat(parent, entry->d_name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC));
                r = file >= 0 ? add_file(set, file) : file == -ENOENT ? 0 : file;
        }
        return r < 0 ? r : 1;
}

/* Returns 1 if any of the names exists. */
static int add_names(ExtentSet *set, const json_t *names) {
        int found = 0;

        for_each_text(name, names) {
                int r = add_name(set, name);
                if (r < 0)
                        return r;
                found |= r;
        }
        drop_duplicates(set);
        return found;
}

bool is_measurable(const char *name) {
        if (!name || !strchr(name, '/'))
                return false;

        const char *area = FORMAT("%.*s", (int) strcspn(name, "/"), name), *rest = strchr(name, '/') + 1;
        const char *file = strchrnul(rest, '/');

        if (streq(area, "templates"))
                return text_is_made_of(rest, LOWER_HEX, 64, 64);
        return STR_IN_SET(area, "snapshots", "machines", "volumes", "blobs") &&
               uuid_parse(FORMAT("%.*s", (int) (file - rest), rest), &(Uuid) {}) >= 0 &&
               (!file[0] || (streq(area, "machines") && fnmatch("/volume[0-9].img", file, 0) == 0));
}

int extents_measure(const json_t *names, const json_t *without, int64_t *ret_bytes) {
        auto_cleanup(extent_set_done) ExtentSet own = {}, others = {};

        int r = add_names(&own, names);
        if (r <= 0)
                return r < 0 ? r : -ENOENT;

        r = add_names(&others, without);
        if (r < 0)
                return r;

        *ret_bytes = 0;
        for (size_t i = 0; i < own.n_distinct; i++) {
                const Piece *piece = pieces_begin(&own.pieces) + i;

                if (others.n_distinct == 0 || !bsearch(piece, pieces_begin(&others.pieces), others.n_distinct,
                                                       sizeof(Piece), compare_extents))
                        *ret_bytes += (int64_t) piece->extent_size;
        }
        return 0;
}
