/* cpu.c: asks the CPU itself, with CPUID. The kernel's list in /proc/cpuinfo changes from one kernel to the
 * next, and an upgrade must not make a node's own snapshots look foreign. */
#include "worker/node/cpu.h"

#include <cpuid.h>

#define CPUID_SVM (1U << 2)
#define CPUID_VMX (1U << 5)

typedef enum Register {
        EAX,
        EBX,
        ECX,
        EDX
} Register;

/* These are the features that a guest cannot do without once it has seen them. Left out are those that only
 * the host uses or that only say how to mitigate a flaw, which a firmware setting or an update may change
 * harmlessly. The names are stored with snapshots, so none may be changed or removed. */
/* clang-format off */
static const struct {
        unsigned leaf, subleaf;
        Register word;
        const char *names[32]; /* By bit. */
} feature_words[] = {
        { 1, 0, ECX, {
                [0] = "sse3", [1] = "pclmulqdq", [9] = "ssse3", [12] = "fma", [13] = "cx16", [17] = "pcid",
                [19] = "sse4_1", [20] = "sse4_2", [22] = "movbe", [23] = "popcnt", [25] = "aes",
                [26] = "xsave", [28] = "avx", [29] = "f16c", [30] = "rdrand" } },
        { 7, 0, EBX, {
                [0] = "fsgsbase", [3] = "bmi1", [4] = "hle", [5] = "avx2", [7] = "smep", [8] = "bmi2",
                [10] = "invpcid", [11] = "rtm", [16] = "avx512f", [17] = "avx512dq", [18] = "rdseed",
                [19] = "adx", [20] = "smap", [21] = "avx512ifma", [23] = "clflushopt", [24] = "clwb",
                [28] = "avx512cd", [29] = "sha", [30] = "avx512bw", [31] = "avx512vl" } },
        { 7, 0, ECX, {
                [1] = "avx512vbmi", [2] = "umip", [3] = "pku", [6] = "avx512vbmi2", [8] = "gfni",
                [9] = "vaes", [10] = "vpclmulqdq", [11] = "avx512vnni", [12] = "avx512bitalg",
                [14] = "avx512vpopcntdq", [16] = "la57", [22] = "rdpid", [27] = "movdiri",
                [28] = "movdir64b" } },
        { 7, 0, EDX, {
                [8] = "avx512vp2intersect", [14] = "serialize", [16] = "tsxldtrk", [22] = "amx_bf16",
                [23] = "avx512fp16", [24] = "amx_tile", [25] = "amx_int8" } },
        { 7, 1, EAX, {
                [0] = "sha512", [1] = "sm3", [2] = "sm4", [4] = "avx_vnni", [5] = "avx512bf16",
                [7] = "cmpccxadd", [21] = "amx_fp16", [23] = "avx_ifma" } },
        { 7, 1, EDX, {
                [4] = "avx_vnni_int8", [5] = "avx_ne_convert", [8] = "amx_complex", [10] = "avx_vnni_int16",
                [19] = "avx10", [21] = "apx" } },
        { 0xd, 1, EAX, {
                [0] = "xsaveopt", [1] = "xsavec", [2] = "xgetbv1", [3] = "xsaves" } },
        { 0x80000001, 0, ECX, {
                [5] = "lzcnt", [6] = "sse4a", [8] = "prefetchw", [11] = "xop", [16] = "fma4", [21] = "tbm" }
                },
        { 0x80000001, 0, EDX, {
                [26] = "pdpe1gb", [27] = "rdtscp" } },
};
/* clang-format on */

/* Gives zero for a leaf that the CPU does not have. */
static unsigned read_cpuid(unsigned leaf, unsigned subleaf, Register word) {
        unsigned words[4] = {};

        __get_cpuid_count(leaf, subleaf, &words[EAX], &words[EBX], &words[ECX], &words[EDX]);
        return words[word];
}

Name cpu_model(void) {
        const unsigned vendor[] = { read_cpuid(0, 0, EBX), read_cpuid(0, 0, EDX), read_cpuid(0, 0, ECX) };
        Name model;

        /* The lowest four bits are the stepping. */
        text_set(model.text, "%.12s %x", (const char *) vendor, read_cpuid(1, 0, EAX) >> 4);
        return model;
}

json_t *cpu_features(void) {
        json_t *features = json_array();

        for (size_t i = 0; i < ELEMENTSOF(feature_words); i++) {
                unsigned bits =
                        read_cpuid(feature_words[i].leaf, feature_words[i].subleaf, feature_words[i].word);

                for (size_t bit = 0; bit < ELEMENTSOF(feature_words[i].names); bit++)
                        if (feature_words[i].names[bit] && (bits >> bit & 1))
                                json_array_append_new(features, json_string(feature_words[i].names[bit]));
        }
        return features;
}

const char *cpu_missing_feature(const json_t *needed, const json_t *offered) {
        for_each_text(feature, needed)
                if (!array_has_text(offered, feature))
                        return feature;
        return NULL;
}

bool cpu_can_virtualize(void) {
        return (read_cpuid(0x80000001, 0, ECX) & CPUID_SVM) || (read_cpuid(1, 0, ECX) & CPUID_VMX);
}
