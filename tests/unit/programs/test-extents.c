/* test-extents.c: the measuring, comparing and compacting of files. */
#include "unit.h"

#include <fcntl.h>
#include <glob.h>
#include <linux/fs.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/wait.h>

#include "hostd/pool/compact.h"
#include "hostd/pool/extents.h"
#include "hostd/pool/merge.h"
#include "hostd/pool/pool.h"
#include "hostd/pool/replica.h"
#include "scratch-pool.h"

#define ID "01900000-0000-7000-8000-000000000001"
#define BLOCK ((size_t) 4096)
#define SIZE (16 * MIB)
#define DRIVE "volumes/" ID
#define CLONE "snapshots/" ID

static char expected[SIZE], found[SIZE];

static int new_file(const char *directory) {
        return new_pool_file(FORMAT("%s/disk.img", directory));
}

static void put(int fd, size_t offset, size_t size, int byte) {
        memset(expected + offset, byte, size);
        assert_int_equal(pwrite(fd, expected + offset, size, (off_t) offset), size);
        assert_int_equal(extents_settle(fd), 0);
}

/* Each overwrite spares one block of the last, whose whole extent therefore stays. */
static int pinning_file(void) {
        int fd = new_file(DRIVE);

        for (size_t round = 0; round < 8; round++)
                put(fd, round * BLOCK, SIZE - round * BLOCK, 'a' + (int) round);
        return fd;
}

static int64_t held(const char *name, const char *without) {
        auto_json json_t *names = json_pack("[s]", name), *others = json_pack("[s*]", without);
        int64_t bytes = 0;

        assert_int_equal(extents_measure(names, others, &bytes), 0);
        return bytes;
}

static int any_room(size_t) {
        return 0;
}

static int no_room(size_t) {
        return -ENOSPC;
}

static int compact(int fd, int (*require_room)(size_t bytes)) {
        auto_fd int pool = open(POOL, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

        return compact_file(fd, pool, require_room);
}

static void assert_contents(int fd) {
        assert_int_equal(extents_settle(fd), 0);
        assert_int_equal(posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED), 0);
        assert_int_equal(pread(fd, found, SIZE, 0), SIZE);
        assert_int_equal(memcmp(found, expected, SIZE), 0);
}

static void overwritten_file_gives_its_old_extents_back(void **) {
        auto_fd int fd = pinning_file();

        assert_true(held(DRIVE, NULL) > (int64_t) (7 * SIZE));
        assert_int_equal(compact(fd, no_room), -ENOSPC);
        assert_int_equal(compact(fd, any_room), 0);
        assert_int_equal(held(DRIVE, NULL), SIZE);
        assert_contents(fd);

        /* A file that wastes nothing needs no room, since nothing is copied. */
        assert_int_equal(compact(fd, no_room), 0);
}

static void clone_is_measured_for_what_only_it_holds(void **) {
        auto_fd int fd = new_file(DRIVE), clone = new_file(CLONE);
        auto_json json_t *missing = json_pack("[s]", "blobs/" ID);

        put(fd, 0, SIZE, 'a');
        assert_int_equal(ioctl(clone, FICLONE, fd), 0);
        assert_int_equal(held(CLONE, DRIVE), 0);

        put(clone, MIB, 2 * MIB, 'b');
        assert_int_equal(held(CLONE, DRIVE), 2 * MIB);
        assert_int_equal(held(CLONE, "blobs/" ID), SIZE + 2 * MIB);
        assert_int_equal(extents_measure(missing, NULL, &(int64_t) { 0 }), -ENOENT);
}

static void shared_extents_stay_unless_the_file_holds_more_than_its_size(void **) {
        auto_fd int fd = pinning_file(), clone = new_file(CLONE);

        assert_int_equal(ioctl(clone, FICLONE, fd), 0);
        assert_int_equal(ftruncate(clone, (off_t) GIB), 0);
        assert_int_equal(compact(clone, any_room), 0);
        assert_int_equal(held(CLONE, DRIVE), 0);

        assert_int_equal(compact(fd, any_room), 0);
        assert_int_equal(held(DRIVE, NULL), SIZE);
        assert_contents(fd);
        assert_contents(clone);
}

static int racing_file;

/* This runs after a batch has been read and before it is deduplicated, which is when a write does harm. */
static int write_meanwhile(size_t) {
        memset(expected + 2 * BLOCK, 'z', BLOCK);
        assert_int_equal(pwrite(racing_file, expected + 2 * BLOCK, BLOCK, 2 * BLOCK), BLOCK);
        return 0;
}

static void write_during_compaction_is_kept(void **) {
        auto_fd int fd = racing_file = pinning_file();

        assert_int_equal(compact(fd, write_meanwhile), 0);
        assert_int_equal(expected[2 * BLOCK], 'z');
        assert_contents(fd);
}

static void random_overwrites_stay_within_the_bound(void **) {
        auto_fd int fd = new_file(DRIVE);
        unsigned seed = 1;

        put(fd, 0, SIZE, 0);
        for (int round = 1; round <= 60; round++) {
                size_t offset = (size_t) rand_r(&seed) % (SIZE / BLOCK) * BLOCK;

                put(fd, offset, ((size_t) rand_r(&seed) % ((SIZE - offset) / BLOCK) + 1) * BLOCK, round);
                assert_int_equal(compact(fd, any_room), 0);
                assert_true(held(DRIVE, NULL) <= (int64_t) (SIZE + 16 * MIB));
        }
        assert_contents(fd);
}

static size_t count_pieces(int fd) {
        auto_buffer Buffer pieces = {};

        assert_int_equal(extents_settle(fd), 0);
        assert_int_equal(extents_list(fd, &pieces), 0);
        return pieces_count(&pieces);
}

static void scatter(int fd, unsigned *seed, int count) {
        for (int i = 0; i < count; i++) {
                size_t offset = (size_t) rand_r(seed) % (SIZE / BLOCK) * BLOCK;

                memset(expected + offset, rand_r(seed), BLOCK);
                assert_int_equal(pwrite(fd, expected + offset, BLOCK, (off_t) offset), BLOCK);
        }
        assert_int_equal(extents_settle(fd), 0);
}

static int merge(int fd, uint64_t copied_max) {
        return merge_pieces(fd, (MergeLimits) { LARGE_PIECE_OF_DRIVE, copied_max, 16 });
}

/* Without merging, these rounds leave some 2,500 pieces. */
static void pieces_do_not_pile_up_over_seals(void **) {
        auto_fd int fd = new_file("machines/" ID), pool = pool_open();
        unsigned seed = 1;

        assert_true(pool >= 0);
        put(fd, 0, SIZE, 0);
        for (int round = 0; round < 40; round++) {
                scatter(fd, &seed, 50);
                assert_int_equal(pool_seal(ID, &(Slots) {}, FORMAT("%d", round), false), 0);
                assert_in_range(count_pieces(fd), 1, 1200);
        }
        assert_contents(fd);
}

static void merging_copies_no_more_than_it_may_and_nothing_of_a_mere_clone(void **) {
        auto_fd int fd = new_file(DRIVE), clone = new_file(CLONE);
        unsigned seed = 1;

        put(fd, 0, SIZE, 0);
        scatter(fd, &seed, 3000);
        size_t before = count_pieces(fd);
        assert_int_equal(ioctl(clone, FICLONE, fd), 0);
        assert_int_equal(merge(clone, SIZE), 0);
        assert_int_equal(count_pieces(clone), before);
        assert_int_equal(held(CLONE, DRIVE), 0);

        assert_int_equal(ftruncate(clone, 0), 0);
        assert_int_equal(merge(fd, 2 * MIB), 0);
        assert_in_range(count_pieces(fd), before * 3 / 4, before * 15 / 16);
        assert_int_equal(merge(fd, SIZE), 0);
        assert_in_range(count_pieces(fd), 1, before / 10);
        assert_contents(fd);
}

static size_t count_replicas(void) {
        auto_cleanup(globfree) glob_t files = {};

        (void) glob(POOL "/replicas/*", 0, NULL, &files);
        return files.gl_pathc;
}

static void clone_that_had_to_wait_leaves_a_replica_for_the_next(void **) {
        auto_fd int source = new_file(CLONE), first = new_file(DRIVE), second = new_pool_file("second");
        auto_fd int pool = pool_open(), busy = open(POOL "/" CLONE "/disk.img", O_RDONLY | O_CLOEXEC);
        unsigned seed = 1;

        put(source, 0, SIZE, 0);
        scatter(source, &seed, 100);
        assert_true(pool >= 0);
        assert_int_equal(flock(busy, LOCK_EX), 0);

        /* A holder that never lets go delays a clone, and does not fail it. */
        assert_int_equal(clone_side_by_side(source, first, 2), 0);
        assert_int_equal(count_replicas(), 0);
        assert_contents(first);
        assert_int_equal(ftruncate(first, 0), 0);

        pid_t holder = fork();
        if (holder == 0)
                _exit(usleep(300 * MSEC));
        fd_close(&busy);
        assert_int_equal(clone_side_by_side(source, first, 2), 0);
        assert_int_equal(waitpid(holder, NULL, 0), holder);
        assert_int_equal(count_replicas(), 1);
        assert_contents(first);

        /* The source is emptied here only to show where the next clone comes from. */
        busy = open(POOL "/" CLONE "/disk.img", O_RDONLY | O_CLOEXEC);
        assert_int_equal(flock(busy, LOCK_EX), 0);
        assert_int_equal(ftruncate(source, 0), 0);
        assert_int_equal(clone_side_by_side(source, second, 2), 0);
        assert_int_equal(replicas_remove(), 0);
        assert_int_equal(count_replicas(), 0);
        assert_contents(second);
}

static size_t random_block(unsigned *seed) {
        return (size_t) rand_r(seed) % (SIZE / BLOCK - 64) * BLOCK;
}

/* Writes, frees, or moves a part of an extent to another offset, where its address alone would mislead. */
static void change_at_random(int fd, int origin, unsigned *seed, bool *is_changed) {
        size_t offset = random_block(seed), size = ((size_t) rand_r(seed) % 63 + 1) * BLOCK;
        struct file_clone_range moved = { origin, offset + BLOCK, size, offset };
        int how = rand_r(seed) % 3;

        for (size_t i = 0; i < size; i++)
                expected[i] = (char) rand_r(seed);
        if (how == 0)
                assert_int_equal(pwrite(fd, expected, size, (off_t) offset), size);
        else if (how == 1)
                assert_int_equal(fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t) offset,
                                           (off_t) size),
                                 0);
        else
                assert_int_equal(ioctl(fd, FICLONERANGE, &moved), 0);
        memset(is_changed + offset / BLOCK, true, size / BLOCK);
}

static void ranges_in_common_have_the_same_bytes_and_all_that_is_unchanged(void **) {
        for (unsigned round = 0, seed = 1; round < 10; round++) {
                auto_fd int base = new_file(DRIVE), clone = new_file(CLONE), ones = new_pool_file("ones");
                bool is_changed[SIZE / BLOCK] = {}, is_common[SIZE / BLOCK] = {};
                auto_buffer Buffer ranges = {};

                put(ones, 0, SIZE, 1);
                assert_int_equal(ftruncate(base, SIZE), 0);
                for (int i = 0; i < 100; i++)
                        change_at_random(base, ones, &seed, (bool[SIZE / BLOCK]){});
                assert_int_equal(ioctl(clone, FICLONE, base), 0);
                for (unsigned i = 0; i < 10 * round; i++)
                        change_at_random(clone, base, &seed, is_changed);

                assert_int_equal(extents_in_common(clone, base, &ranges), 0);
                assert_int_equal(pread(base, expected, SIZE, 0), SIZE);
                assert_int_equal(pread(clone, found, SIZE, 0), SIZE);
                for (size_t i = 0; i < ranges_count(&ranges); i++) {
                        FileRange range = ranges_begin(&ranges)[i];

                        assert_int_equal(memcmp(found + range.offset, expected + range.offset, range.size),
                                         0);
                        memset(is_common + range.offset / BLOCK, true, range.size / BLOCK);
                }
                for (size_t i = 0; i < SIZE / BLOCK; i++)
                        assert_true(is_common[i] || is_changed[i]);
        }
}

static void files_of_different_sizes_have_nothing_in_common(void **) {
        auto_fd int fd = new_file(DRIVE), other = new_file(CLONE);
        auto_buffer Buffer ranges = {};

        assert_int_equal(ftruncate(fd, SIZE), 0);
        assert_int_equal(extents_in_common(fd, other, &ranges), -EINVAL);
        assert_int_equal(ranges.size, 0);
}

static void only_names_in_the_pool_are_measurable(void **) {
        static const char *const good[] = { DRIVE, CLONE, "blobs/" ID, "machines/" ID,
                                            "machines/" ID "/volume3.img" };
        static const char *const bad[] = {
                NULL,
                "",
                "machines",
                "machines/",
                "/" DRIVE,
                "jail/" ID,
                "../" ID,
                "templates/" ID,
                DRIVE "/",
                DRIVE "/volume0.img",
                "machines/" ID "/..",
                "machines/" ID "/volume0.img/..",
                "machines/../" ID,
        };

        for (size_t i = 0; i < ELEMENTSOF(good); i++)
                assert_true(is_measurable(good[i]));
        for (size_t i = 0; i < ELEMENTSOF(bad); i++)
                assert_false(is_measurable(bad[i]));
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(overwritten_file_gives_its_old_extents_back),
                cmocka_unit_test(clone_is_measured_for_what_only_it_holds),
                cmocka_unit_test(shared_extents_stay_unless_the_file_holds_more_than_its_size),
                cmocka_unit_test(write_during_compaction_is_kept),
                cmocka_unit_test(random_overwrites_stay_within_the_bound),
                cmocka_unit_test(pieces_do_not_pile_up_over_seals),
                cmocka_unit_test(merging_copies_no_more_than_it_may_and_nothing_of_a_mere_clone),
                cmocka_unit_test(clone_that_had_to_wait_leaves_a_replica_for_the_next),
                cmocka_unit_test(ranges_in_common_have_the_same_bytes_and_all_that_is_unchanged),
                cmocka_unit_test(files_of_different_sizes_have_nothing_in_common),
                cmocka_unit_test(only_names_in_the_pool_are_measurable),
        };

        return cmocka_run_group_tests(tests, make_pool, NULL);
}
