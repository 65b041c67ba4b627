/* main.c: the steps from the kernel to systemd. init.h describes the program. The DHCP client also runs it,
 * as its script. */
#include <ftw.h>
#include <sys/mount.h>
#include <sys/random.h>
#include <sys/reboot.h>
#include <sys/stat.h>

#include "init/init.h"
#include "lib/base/cmdline.h"
#include "lib/base/file.h"
#include "lib/base/paths.h"
#include "lib/base/text.h"

#define ROOT "/sysroot"
#define SAFE (MS_NOSUID | MS_NODEV | MS_NOEXEC)
#define MACHINE_ID_LENGTH 32
#define SECONDS_TO_READ 30

static int mount_at(const char *source, const char *target, const char *type, unsigned long flags,
                    const char *options, Fault *fault) {
        (void) mkdir(target, 0755);
        return fault_explain(fault, checked(mount(source, target, type, flags, options)),
                             FORMAT("mount %s", target));
}

static int mount_kernel_file_systems(Fault *fault) {
        int r = mount_at("proc", "/proc", "proc", SAFE, NULL, fault);
        if (r >= 0)
                r = mount_at("sysfs", "/sys", "sysfs", SAFE, NULL, fault);
        if (r >= 0)
                r = mount_at("devtmpfs", "/dev", "devtmpfs", MS_NOSUID, "mode=755", fault);
        if (r >= 0)
                r = mount_at("tmpfs", "/run", "tmpfs", MS_NOSUID | MS_NODEV, "mode=755,size=20%", fault);
        if (r >= 0)
                r = checked(mkdir(RUNTIME, 0755));
        if (r >= 0 && ATTEMPT("modprobe", "efivarfs"))
                (void) mount("efivarfs", "/sys/firmware/efi/efivars", "efivarfs", SAFE, NULL);
        return r;
}

/* Lays an overlay in memory over a directory of the read-only root. What is written there lasts until the
 * next boot. */
static int make_writable(const char *name, Fault *fault) {
        const char *target = FORMAT(ROOT "/%s", name), *upper = FORMAT("/run/overlay/%s", name);
        const char *work = FORMAT("%s.work", upper);

        (void) mkdir("/run/overlay", 0700);
        (void) mkdir(upper, 0755);
        (void) mkdir(work, 0755);
        return mount_at("overlay", target, "overlay", MS_NOSUID | MS_NODEV,
                        FORMAT("lowerdir=%s,upperdir=%s,workdir=%s", target, upper, work), fault);
}

/* The machine's ID is kept on the ESP, since systemd needs it before the encrypted state can be opened. It is
 * not a secret. */
static int provide_machine_id(void) {
        char id[MACHINE_ID_LENGTH + 1];
        uint8_t bytes[MACHINE_ID_LENGTH / 2];

        if (file_read_line(AT_FDCWD, ROOT ESP_MACHINE_ID, id, sizeof(id)) < 0 ||
            !text_is_made_of(id, LOWER_HEX, MACHINE_ID_LENGTH, MACHINE_ID_LENGTH)) {
                if (getrandom(bytes, sizeof(bytes), 0) < 0)
                        return negative_errno();
                (void) file_replace(ROOT ESP_MACHINE_ID, hex_encode(bytes, sizeof(bytes), id), 0600, 0);
        }
        return file_replace(ROOT "/etc/machine-id", FORMAT("%s\n", id), 0444, 0);
}

static int mount_root(const BootDisk *disk, const char *root_hash, Fault *fault) {
        int r = RUN(fault, "veritysetup", "open", disk->root.path, "root", disk->verity.path, root_hash);
        if (r >= 0)
                r = mount_at("/dev/mapper/root", ROOT, "btrfs", MS_RDONLY | MS_NOATIME, NULL, fault);
        if (r >= 0)
                r = make_writable("etc", fault);
        if (r >= 0)
                r = make_writable("var", fault);
        if (r >= 0)
                r = mount_at(disk->esp.path, ROOT ESP, "vfat", SAFE | MS_NOATIME, "umask=0077", fault);
        if (r >= 0)
                r = provide_machine_id();
        return r < 0 ? r : file_replace(SYSTEM_DISK_FILE, disk->name, 0644, 0);
}

static int remove_entry(const char *path, const struct stat *, int, struct FTW *) {
        (void) remove(path);
        return 0;
}

static int start_systemd(void) {
        static const char *const kept[] = { "/dev", "/proc", "/sys", "/run" };

        for (size_t i = 0; i < ELEMENTSOF(kept); i++)
                if (mount(kept[i], FORMAT(ROOT "%s", kept[i]), NULL, MS_MOVE, NULL) < 0)
                        return negative_errno();

        /* Nothing else would ever free the initrd's memory. */
        (void) nftw("/", remove_entry, 16, FTW_DEPTH | FTW_MOUNT | FTW_PHYS);
        if (chdir(ROOT) < 0 || mount(".", "/", NULL, MS_MOVE, NULL) < 0 || chroot(".") < 0 || chdir("/") < 0)
                return negative_errno();

        begin_loading_urgent_drivers();
        return checked(
                execve("/usr/lib/systemd/systemd", (char *[]) { "/sbin/init", NULL }, (char *[]) { NULL }));
}

static int boot(Fault *fault) {
        Program modules = { .argv = ARGV("modprobe", "-aq", "sha256-ssse3", "crc32c-intel", "dm-verity",
                                         "btrfs", "overlay", "vfat", "nls_cp437", "nls_ascii") };
        BootDisk disk;

        int r = mount_kernel_file_systems(fault);
        if (r < 0)
                return r;

        auto_free char *root_hash = cmdline_value("space.root"), *image = cmdline_value("space.image");
        if (!text_is_made_of(root_hash, LOWER_HEX, 64, 64))
                return fail(fault, FAULT_INVALID, "the kernel's command line has no space.root=");

        r = program_start(&modules, fault);
        if (r >= 0 && image)
                r = netboot(image, fault);
        if (r >= 0)
                r = find_boot_disk(root_hash, &disk, fault);
        if (r < 0)
                return r;

        /* modprobe's failure is ignored, since not every CPU takes the accelerated modules. One that is
         * needed and missing shows in the next step. */
        (void) program_finish(&modules, &(Fault) {});
        r = mount_root(&disk, root_hash, fault);
        return r < 0 ? r : fault_explain(fault, start_systemd(), "start systemd");
}

int main(int argc, char **argv) {
        Fault fault = {};

        setenv("PATH", "/usr/sbin:/usr/bin", true);
        setenv("DM_DISABLE_UDEV", "1", true);
        if (getpid() != 1)
                return argc > 1 && streq(argv[1], "bound") && netboot_take_lease() < 0 ? EXIT_FAILURE
                                                                                       : EXIT_SUCCESS;

        fault_ensure(&fault, boot(&fault));

        /* The restart uses up one of the boot loader's tries, and so in the end leads back to the older
         * slot. */
        say("SPACE node cannot boot: %.400s. Restarting.\n", fault.message);
        sync();
        sleep(SECONDS_TO_READ);
        return reboot(RB_AUTOBOOT);
}
