/* usage.c: reads a VMM's counters and the states of its threads from /proc. */
#include "hostd/vmm/usage.h"

#include "hostd/isolation/cgroup.h"
#include "lib/base/file.h"

static bool waits_for_disk(pid_t vmm) {
        auto_dir DIR *threads = opendir(FORMAT("/proc/%d/task", vmm));

        for (const struct dirent *entry; threads && (entry = readdir(threads));) {
                char status[256];

                /* A thread chooses its own name, but in this file the kernel escapes any line break in it. */
                if (entry->d_name[0] != '.' &&
                    file_read(dirfd(threads), FORMAT("%s/status", entry->d_name), status, sizeof(status)) >=
                            0 &&
                    strstr(status, "\nState:\tD"))
                        return true;
        }
        return false;
}

int vmm_measure(const Host *host, const char *machine, VmmUsage *ret) {
        int64_t bytes_read = 0, bytes_written = 0, resident_kib = 0;
        pid_t pid;

        auto_fd int vmm = cgroup_open_vmm(host, machine, &pid);
        if (vmm < 0)
                return vmm;

        (void) file_read_number(AT_FDCWD, FORMAT("/proc/%d/io", pid), "rchar:", &bytes_read);
        (void) file_read_number(AT_FDCWD, FORMAT("/proc/%d/io", pid), "wchar:", &bytes_written);
        (void) file_read_number(AT_FDCWD, FORMAT("/proc/%d/status", pid), "VmRSS:", &resident_kib);
        *ret = (VmmUsage) { .io_bytes = bytes_read + bytes_written,
                            .resident_mib = resident_kib / (int64_t) KIB,
                            .waits_for_disk = waits_for_disk(pid) };
        return 0;
}
