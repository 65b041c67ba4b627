/* fuzz-parcel.c: a parcel's stream, which root unpacks. */
#include <sys/mman.h>

#include "fuzz.h"
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/host/parcel.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
        char path[] = "/dev/shm/fuzz-parcel-XXXXXX";
        auto_fd int stream = memfd_create("parcel", MFD_CLOEXEC);
        auto_dir DIR *directory = mkdtemp(path) ? opendir(path) : NULL;

        require(directory && write_all(stream, PARCEL_MAGIC, strlen(PARCEL_MAGIC)) >= 0 &&
                write_all(stream, data, size) >= 0 && lseek(stream, 0, SEEK_SET) == 0);
        (void) parcel_unpack(stream, -EBADF, dirfd(directory), NULL);

        for (const struct dirent *entry; (entry = readdir(directory));)
                require(STR_IN_SET(entry->d_name, ".", "..") ||
                        unlinkat(dirfd(directory), entry->d_name, 0) == 0);
        require(rmdir(path) == 0);
        return 0;
}
