/* parcel.c: packs and unpacks a parcel's stream.
 *
 * A snapshot's files are gigabytes large and mostly reflinks of their parent's, so packing must not read them
 * whole. It walks the extent maps of both files side by side. A range that lies at the same place on the disk
 * in both is the same data, and is skipped. Only the other ranges are read, and compared block by block. */
#include "lib/host/parcel.h"

#include <endian.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "lib/base/file.h"
#include "lib/base/text.h"

#define BLOCK ((off_t) 4096)
#define PIECE ((off_t) MIB)
#define NAME_SIZE 32
#define FILES_MAX 32
#define FILE_SIZE_MAX (UINT64_C(1) << 44)
#define EXTENTS_PER_CALL 256

typedef enum Kind {
        KIND_FILE = 1,
        KIND_DATA,
        KIND_ZERO,
        KIND_END,
} Kind;

enum {
        FILE_IS_EXECUTABLE = 1 << 0,
        FILE_FROM_PARENT = 1 << 1,
};

typedef struct Record {
        uint64_t kind, offset, size;
} Record;

static bool is_name(const char *name) {
        return text_is_made_of(name, LETTERS DIGITS "._-", 1, NAME_SIZE - 1) && name[0] != '.';
}

/* A file, with a window on the map of where its bytes are on the disk. A file that does not exist has no
 * descriptor, and reads as one hole. */
typedef struct Source {
        int fd;
        off_t size;
        size_t next;
        union {
                struct fiemap map;
                char room[sizeof(struct fiemap) + EXTENTS_PER_CALL * sizeof(struct fiemap_extent)];
        };
} Source;

static void source_done(Source *source) {
        fd_close(&source->fd);
}

/* A run of a file that is one hole, or lies in one extent. */
typedef struct Range {
        off_t end;
        bool is_hole;
        uint64_t address; /* Of its first byte on the disk, or zero if that is not known. */
} Range;

/* The range that begins at the offset. The offset must not be lower than that of the last call for
 * this file. */
static Range range_at(Source *source, off_t offset) {
        const Range rest_is_hole = { INT64_MAX, .is_hole = true };
        const struct fiemap_extent *extents = source->map.fm_extents;

        if (offset >= source->size)
                return rest_is_hole;
        while (source->next < source->map.fm_mapped_extents &&
               extents[source->next].fe_logical + extents[source->next].fe_length <= (uint64_t) offset)
                source->next++;

        if (source->next == source->map.fm_mapped_extents) {
                source->next = 0;
                source->map = (struct fiemap) { (uint64_t) offset, FIEMAP_MAX_OFFSET, FIEMAP_FLAG_SYNC,
                                                .fm_extent_count = EXTENTS_PER_CALL };
                if (ioctl(source->fd, FS_IOC_FIEMAP, &source->map) < 0) {
                        source->map.fm_mapped_extents = 0;
                        return (Range) { .end = source->size };
                }
                if (source->map.fm_mapped_extents == 0)
                        return rest_is_hole;
        }

        const struct fiemap_extent *extent = &extents[source->next];
        if (extent->fe_logical > (uint64_t) offset)
                return (Range) { (off_t) extent->fe_logical, .is_hole = true };

        /* The address of an extent that is compressed, inline or not yet written does not identify
         * its bytes. */
        bool is_plain = !(extent->fe_flags & ~(uint32_t) (FIEMAP_EXTENT_LAST | FIEMAP_EXTENT_SHARED));
        return (Range) { MIN((off_t) (extent->fe_logical + extent->fe_length), source->size),
                         .address = is_plain ? extent->fe_physical + ((uint64_t) offset - extent->fe_logical)
                                             : 0 };
}

static int emit(int out, Kind kind, off_t offset, off_t size, const void *data, size_t data_size) {
        Record record = { htole64(kind), htole64((uint64_t) offset), htole64((uint64_t) size) };

        int r = write_all(out, &record, sizeof(record));
        return r < 0 ? r : write_all(out, data, data_size);
}

static int read_at(int fd, char *out, off_t size, off_t offset) {
        ssize_t count = pread(fd, out, (size_t) size, offset);

        return count == size ? 0 : count < 0 ? negative_errno() : -EIO;
}

/* Emits the blocks of one piece that differ. The parent's descriptor is -EBADF where it has a hole. */
static int emit_changes(int own, int parent, off_t offset, off_t size, int out) {
        static char ours[PIECE], theirs[PIECE];

        int r = read_at(own, ours, size, offset);
        if (r >= 0 && parent >= 0)
                r = read_at(parent, theirs, size, offset);
        else
                memset(theirs, 0, (size_t) size);

        for (off_t start = 0, end; r >= 0 && start < size; start = end + BLOCK) {
                for (end = start;
                     end < size && memcmp(ours + end, theirs + end, (size_t) MIN(BLOCK, size - end)) != 0;)
                        end = MIN(end + BLOCK, size);
                if (end > start)
                        r = emit(out, KIND_DATA, offset + start, end - start, ours + start,
                                 (size_t) (end - start));
        }
        return r;
}

static int open_source(int directory, const char *name, Source *source, struct stat *status) {
        source->fd = checked(openat(directory, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
        if (source->fd < 0 || fstat(source->fd, status) < 0)
                return source->fd < 0 ? source->fd : negative_errno();

        source->size = status->st_size;
        return S_ISREG(status->st_mode) ? 0 : -EINVAL;
}

static int pack_file(int directory, int parent_directory, const char *name, int out) {
        auto_cleanup(source_done) Source own = { .fd = -EBADF }, parent = { .fd = -EBADF };
        char padded[NAME_SIZE] = {};
        struct stat status = {};

        int r = parent_directory < 0 ? 0 : open_source(parent_directory, name, &parent, &status);
        if (r >= 0 || r == -ENOENT)
                r = is_name(name) ? open_source(directory, name, &own, &status) : -EINVAL;
        if (r >= 0)
                r = emit(out, KIND_FILE,
                         (status.st_mode & S_IXUSR ? FILE_IS_EXECUTABLE : 0) |
                                 (parent.fd >= 0 ? FILE_FROM_PARENT : 0),
                         own.size, text_set(padded, "%s", name), sizeof(padded));

        /* Ranges that are still reflinks of the parent have the same address in both files, and are
         * not read. */
        for (off_t offset = 0, end; r >= 0 && offset < own.size; offset = end) {
                Range ours = range_at(&own, offset), theirs = range_at(&parent, offset);

                end = MIN(MIN(ours.end, theirs.end), own.size);
                if (ours.is_hole && !theirs.is_hole)
                        r = emit(out, KIND_ZERO, offset, end - offset, NULL, 0);
                else if (!ours.is_hole && (ours.address == 0 || ours.address != theirs.address)) {
                        end = MIN(end, offset + PIECE);
                        r = emit_changes(own.fd, theirs.is_hole ? -EBADF : parent.fd, offset, end - offset,
                                         out);
                }
        }
        return r;
}

int parcel_pack(int directory, int parent, int out) {
        auto_dir DIR *listing = fdopendir(openat(directory, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));

        int r = listing ? write_all(out, PARCEL_MAGIC, strlen(PARCEL_MAGIC)) : negative_errno();
        for (const struct dirent *entry; r >= 0 && (entry = readdir(listing));)
                if (entry->d_name[0] != '.')
                        r = pack_file(directory, parent, entry->d_name, out);
        return r < 0 ? r : emit(out, KIND_END, 0, 0, NULL, 0);
}

static int read_exactly(int in, void *out, size_t size) {
        for (size_t done = 0; done < size;) {
                ssize_t count = read(in, (char *) out + done, size - done);
                if (count <= 0)
                        return count < 0 ? negative_errno() : -EBADMSG;
                done += (size_t) count;
        }
        return 0;
}

/* On btrfs, copy_file_range() makes a reflink, so this copies no data. */
static int copy_parent(int parent_directory, const char *name, int fd) {
        auto_fd int parent =
                parent_directory < 0
                        ? -ENOENT
                        : checked(openat(parent_directory, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC));
        int r = parent;

        while (r >= 0 && (r = checked(copy_file_range(parent, NULL, fd, NULL, GIB, 0))) > 0)
                continue;
        return r;
}

static int begin_file(int in, int parent, int directory, const Record *record) {
        char name[NAME_SIZE + 1] = {};

        int r = read_exactly(in, name, NAME_SIZE);
        if (r < 0 || !is_name(name) || record->size > FILE_SIZE_MAX)
                return r < 0 ? r : -EBADMSG;

        auto_fd int fd = checked(openat(directory, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
        r = fd >= 0 && (record->offset & FILE_FROM_PARENT) ? copy_parent(parent, name, fd) : fd;
        if (r >= 0 && (ftruncate(fd, (off_t) record->size) < 0 ||
                       fchmod(fd, record->offset & FILE_IS_EXECUTABLE ? 0555 : 0444) < 0))
                r = negative_errno();
        return r < 0 ? r : TAKE_FD(fd);
}

static int change_file(int in, int fd, uint64_t file_size, const Record *record) {
        static char piece[PIECE];

        if (fd < 0 || record->offset > file_size || record->size > file_size - record->offset)
                return -EBADMSG;
        if (record->kind == KIND_ZERO)
                return checked(fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                                         (off_t) record->offset, (off_t) record->size));

        int r = record->kind == KIND_DATA && record->size <= sizeof(piece)
                        ? read_exactly(in, piece, record->size)
                        : -EBADMSG;
        if (r >= 0 && lseek(fd, (off_t) record->offset, SEEK_SET) < 0)
                r = negative_errno();
        return r < 0 ? r : write_all(fd, piece, record->size);
}

int parcel_unpack(int in, int parent, int directory, int (*require_room)(size_t bytes)) {
        char magic[sizeof(PARCEL_MAGIC)] = {};
        auto_fd int fd = -EBADF;
        uint64_t file_size = 0;

        int r = read_exactly(in, magic, strlen(PARCEL_MAGIC));
        if (r >= 0 && !streq(magic, PARCEL_MAGIC))
                return -EBADMSG;

        for (size_t files = 0; r >= 0;) {
                Record record = {};

                r = read_exactly(in, &record, sizeof(record));
                record = (Record) { le64toh(record.kind), le64toh(record.offset), le64toh(record.size) };
                if (r >= 0 && record.kind == KIND_DATA && require_room)
                        r = require_room(MIN(record.size, (uint64_t) PIECE));
                if (r >= 0 && record.kind != KIND_FILE && record.kind != KIND_END) {
                        r = change_file(in, fd, file_size, &record);
                        continue;
                }

                if (r >= 0 && fd >= 0)
                        r = checked(fsync(fd));
                if (r < 0 || record.kind == KIND_END)
                        break;

                fd_close(&fd);
                r = fd = files++ < FILES_MAX ? begin_file(in, parent, directory, &record) : -EBADMSG;
                file_size = record.size;
        }
        return MIN(r, 0);
}
