/* test-snapshots.c: sealing a snapshot, and the memory of a VM that is restored from one. A child process
 * that maps memory as Firecracker does takes the VMM's place. */
#include "unit.h"

#include <linux/btrfs.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "hostd/pool/pool.h"
#include "hostd/vmm/memory.h"
#include "hostd/vmm/overlay.h"
#include "lib/base/file.h"
#include "lib/host/jail.h"
#include "scratch-pool.h"

#define MACHINE "01900000-0000-7000-8000-000000000001"
#define PAGE ((size_t) 4096)
#define PAGES 16

static void assert_ranges(const Buffer *ranges, const FileRange *expected, size_t count) {
        assert_int_equal(ranges_count(ranges), count);
        assert_memory_equal(ranges_begin(ranges), expected, count * sizeof(FileRange));
}

static void ranges_are_joined_and_picked_by_size(void **) {
        static const FileRange all[] = { { 0, 2 }, { 2, 3 }, { 10, 1 }, { 20, 9 }, { 30, 2 }, { 40, 4 } };
        auto_buffer Buffer ranges = {};

        for (size_t i = 0; i < ELEMENTSOF(all); i++)
                assert_int_equal(ranges_append(&ranges, all[i]), 0);
        ranges_keep_smallest(&ranges, 20);
        assert_ranges(&ranges, (FileRange[]) { { 0, 5 }, { 10, 1 }, { 30, 2 }, { 40, 4 } }, 4);
        ranges_keep_largest(&ranges, 3, 1);
        assert_ranges(&ranges, (FileRange[]) { { 0, 5 }, { 30, 2 }, { 40, 4 } }, 3);
        ranges_keep_largest(&ranges, 3, 4);
        assert_ranges(&ranges, (FileRange[]) { { 0, 5 }, { 40, 4 } }, 2);
}

static int file_of_pages(const char *name, char letter) {
        int fd = new_pool_file(name);
        char page[PAGE];

        for (int i = 0; i < PAGES; i++)
                assert_int_equal(write_all(fd, memset(page, letter + i, PAGE), PAGE), 0);
        return fd;
}

static uint64_t generation(int fd) {
        struct btrfs_ioctl_fs_info_args info = { .flags = BTRFS_FS_INFO_FLAG_GENERATION };

        assert_int_equal(ioctl(fd, BTRFS_IOC_FS_INFO, &info), 0);
        return info.generation;
}

/* The first write begins a transaction, and btrfs may commit one by itself meanwhile. */
static void sealing_and_removing_commit_nothing(void **) {
        auto_fd int disk = file_of_pages("machines/" MACHINE JAIL_DISK, 'a'), pool = pool_open();

        assert_int_equal(syncfs(pool), 0);
        uint64_t before = generation(pool);
        for (int i = 1; i <= 10; i++) {
                assert_int_equal(pwrite(disk, "x", 1, i), 1);
                assert_int_equal(pool_seal(MACHINE, &(Slots) {}, FORMAT("%d", i), false), 0);
                assert_int_equal(pool_remove(FORMAT(POOL "/snapshots/%d", i - 1)), 0);
        }
        assert_in_range(generation(pool) - before, 0, 2);
        assert_true(file_exists(POOL "/snapshots/10" JAIL_DISK));
        assert_false(file_exists(POOL "/snapshots/9"));
}

static void an_interrupted_removal_is_finished(void **) {
        auto_fd int left = new_pool_file("snapshots/old.doomed/disk.img");

        assert_true(left >= 0);
        assert_int_equal(pool_remove(POOL "/snapshots/old"), 0);
        assert_false(file_exists(POOL "/snapshots/old.doomed"));
}

static void resident_pages_are_listed_by_their_place_in_the_file(void **) {
        auto_fd int fd = file_of_pages(JAIL_MEMORY, 'a');
        auto_buffer Buffer ranges = {};

        /* The pages that cannot be touched keep the mapping apart from the process's other memory. */
        char *room = mmap(NULL, (PAGES + 1) * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        char *memory = mmap(room, 12 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED, fd, 4 * PAGE);
        char *freed = mmap(memory + 6 * PAGE, 2 * PAGE, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_FIXED | MAP_ANONYMOUS, -1, 0);

        assert_int_equal(munmap(room + 12 * PAGE, PAGE), 0);
        memory[0] = memory[PAGE] = freed[PAGE] = memory[11 * PAGE] = 1;
        int r = memory_list_resident(getpid(), &ranges);
        if (r == -ENOTTY)
                skip();
        assert_int_equal(r, 0);
        assert_ranges(&ranges,
                      (FileRange[]) { { 4 * PAGE, 2 * PAGE }, { 11 * PAGE, PAGE }, { 15 * PAGE, PAGE } }, 3);
}

/* Maps the second half of the file, and reports the first letter of each page. */
static _Noreturn void map_and_report(int fd, int report) {
        if (chroot(POOL) < 0 || ptrace(PTRACE_TRACEME, 0, NULL, NULL) < 0 || raise(SIGSTOP) != 0)
                _exit(EXIT_FAILURE);

        char *memory =
                mmap(NULL, PAGES / 2 * PAGE, PROT_READ | PROT_WRITE, MEMORY_MAP_FLAGS, fd, PAGES / 2 * PAGE);
        for (size_t i = 0; i < PAGES / 2; i++) {
                (void) write_all(report, memory + i * PAGE, 1);
                memory[i * PAGE] = '!';
        }
        _exit(EXIT_SUCCESS);
}

static struct user_regs_struct run_to_mapping(pid_t child) {
        struct user_regs_struct registers = {};

        assert_int_equal(waitpid(child, NULL, 0), child);
        assert_int_equal(ptrace(PTRACE_SETOPTIONS, child, NULL, PTRACE_O_TRACESYSGOOD | PTRACE_O_EXITKILL),
                         0);
        while (registers.orig_rax != SYS_mmap || registers.r10 != MEMORY_MAP_FLAGS ||
               (long long) registers.rax < 0) {
                assert_int_equal(ptrace(PTRACE_SYSCALL, child, NULL, NULL), 0);
                assert_int_equal(waitpid(child, NULL, 0), child);
                assert_int_equal(ptrace(PTRACE_GETREGS, child, NULL, &registers), 0);
        }
        return registers;
}

static void planned_ranges_come_from_the_base_and_leave_it_unchanged(void **) {
        static const FileRange ranges[] = {
                { 0, 2 * PAGE }, { 6 * PAGE, 3 * PAGE }, { 11 * PAGE, 2 * PAGE }, { 15 * PAGE, 9 * PAGE }
        };
        auto_fd int own = file_of_pages(JAIL_MEMORY, 'a'), base = file_of_pages(JAIL_BASE_MEMORY, 'A'),
                    plan = new_pool_file("plan"), report = new_pool_file("report");
        char letters[PAGES] = {};

        assert_int_equal(write_all(plan, ranges, sizeof(ranges)), 0);
        pid_t child = fork();
        if (child == 0)
                map_and_report(own, report);

        struct user_regs_struct registers = run_to_mapping(child);
        assert_int_equal(overlay_base(child, &registers, plan), 0);
        assert_int_equal(ptrace(PTRACE_DETACH, child, NULL, NULL), 0);
        assert_int_equal(waitpid(child, NULL, 0), child);

        assert_int_equal(pread(report, letters, sizeof(letters), 0), PAGES / 2);
        assert_string_equal(letters, "IjkLMnoP");
        assert_int_equal(pread(base, letters, 1, 8 * PAGE), 1);
        assert_int_equal(letters[0], 'I');
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(ranges_are_joined_and_picked_by_size),
                cmocka_unit_test(sealing_and_removing_commit_nothing),
                cmocka_unit_test(an_interrupted_removal_is_finished),
                cmocka_unit_test(planned_ranges_come_from_the_base_and_leave_it_unchanged),
                cmocka_unit_test(resident_pages_are_listed_by_their_place_in_the_file),
        };

        return cmocka_run_group_tests(tests, make_pool, NULL);
}
