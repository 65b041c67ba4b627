/* blockdev.c: formats and opens LUKS partitions, and binds them to the TPM. */
#include "lib/node/blockdev.h"

#include <inttypes.h>

#include "lib/node/disk.h"

#define LUKS_MAGIC "LUKS\xba\xbe"

/* PCR 7 is the Secure Boot policy, which upgrades leave alone. PCR 15 is zero until tpm_withdraw() extends
 * it. */
#define TPM_POLICY "--tpm2-pcrs=7+15:sha256=0000000000000000000000000000000000000000000000000000000000000000"

/* The state's label changes when the set-up ends, and its mapping's name must not. */
static const char *mapping(const json_t *partition) {
        const char *label = field_text(partition, "label");
        return startswith(label, "space-state") ? "space-state" : label;
}

bool blockdev_is_encrypted(const json_t *partition) {
        char magic[sizeof(LUKS_MAGIC)];
        return file_read(AT_FDCWD, PARTITION_DEVICE(partition), magic, sizeof(magic)) >= 0 &&
               streq(magic, LUKS_MAGIC);
}

Name blockdev_path(const json_t *partition) {
        Name path;

        if (!file_exists(text_set(path.text, "/dev/mapper/%s", mapping(partition))))
                text_set(path.text, "%s", PARTITION_DEVICE(partition));
        return path;
}

int blockdev_open(const json_t *partition, const char *key, Fault *fault) {
        if (!key || file_exists(FORMAT("/dev/mapper/%s", mapping(partition))))
                return 0;
        return RUN_FED(fault, key, "cryptsetup", "open", "--allow-discards", "--disable-external-tokens",
                       "--key-file=-", PARTITION_DEVICE(partition), mapping(partition));
}

int blockdev_create(const json_t *partition, const char *key, Fault *fault) {
        int r = RUN(fault, "wipefs", "--quiet", "--all", PARTITION_DEVICE(partition));

        /* The key is random, so stretching it would only slow the boot. */
        if (r >= 0 && key)
                r = RUN_FED(fault, key, "cryptsetup", "luksFormat", "--batch-mode", "--type=luks2",
                            "--sector-size=4096", "--pbkdf=pbkdf2", "--pbkdf-force-iterations=1000",
                            "--key-file=-", PARTITION_DEVICE(partition));
        return r < 0 ? r : blockdev_open(partition, key, fault);
}

int blockdev_shrink(const json_t *partition, int64_t size, const char *key, Fault *fault) {
        if (!key)
                return 0;
        return RUN_FED(fault, key, "cryptsetup", "resize", "--disable-external-tokens", "--key-file=-",
                       FORMAT("--size=%" PRId64, size / SECTOR), mapping(partition));
}

void blockdev_close(const json_t *partition) {
        if (file_exists(FORMAT("/dev/mapper/%s", mapping(partition))))
                (void) ATTEMPT("cryptsetup", "close", mapping(partition));
}

const char *recovery_key_load(Name *buffer) {
        return file_read_line(AT_FDCWD, RECOVERY_KEY_FILE, buffer->text, sizeof(buffer->text)) < 0
                       ? NULL
                       : buffer->text;
}

bool tpm_exists(void) {
        return file_exists("/dev/tpmrm0");
}

int tpm_enroll(const json_t *partition, const char *key, Fault *fault) {
        /* Asked to wipe and enroll in one call, systemd-cryptenroll keeps a slot whose policy is the same,
         * even though it was sealed by a TPM that has since been cleared or replaced. */
        int r = RUN(fault, "systemd-cryptenroll", "--wipe-slot=tpm2", PARTITION_DEVICE(partition));
        if (r < 0)
                return r;

        return program_run(&(Program) { .argv = ARGV("systemd-cryptenroll", "--unlock-key-file", SECRET_PATH,
                                                     "--tpm2-device=/dev/tpmrm0", TPM_POLICY,
                                                     PARTITION_DEVICE(partition)),
                                        .secret = key },
                           fault);
}

int tpm_open(const json_t *partition, Fault *fault) {
        if (!tpm_exists())
                return fail(fault, FAULT_PRECONDITION,
                            "the machine has no TPM, or it is off in the firmware");
        return RUN(fault, "systemd-cryptsetup", "attach", mapping(partition), PARTITION_DEVICE(partition),
                   "-", "tpm2-device=/dev/tpmrm0,headless=true,discard");
}

int tpm_withdraw(Fault *fault) {
        if (!tpm_exists())
                return 0;
        return RUN(fault, "env", "SYSTEMD_FORCE_MEASURE=1", "/usr/lib/systemd/systemd-pcrextend",
                   "--tpm2-device=/dev/tpmrm0", "--pcr=15", "space-state");
}
