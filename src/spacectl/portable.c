/* portable.c: keeps the statically linked spacectl from depending on its host.
 *
 * A static glibc still loads the host's modules for name services and character sets, and OpenSSL loads those
 * that the host's configuration names. They belong to another C library, and would crash this one. So nothing
 * is loaded, and spacectl makes do with what is built in. scripts/link-spacectl wraps the functions below. */
#include <iconv.h>
#include <nss.h>
#include <openssl/crypto.h>

#include "lib/base/text.h"
#include "lib/base/version.h"

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker chooses these names. */
void *__wrap___libc_dlopen_mode(const char *name, int mode);
iconv_t __wrap_iconv_open(const char *to, const char *from),
        __real_iconv_open(const char *to, const char *from);
size_t __wrap_iconv(iconv_t converter, char **in, size_t *in_left, char **out, size_t *out_left),
        __real_iconv(iconv_t converter, char **in, size_t *in_left, char **out, size_t *out_left);
int __wrap_iconv_close(iconv_t converter), __real_iconv_close(iconv_t converter);

__attribute__((constructor)) static void ignore_hosts_modules(void) {
        (void) __nss_configure_lookup("hosts", "files dns");
        (void) OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG, NULL);
}

void *__wrap___libc_dlopen_mode(const char *, int) {
        return NULL;
}

/* A settings file may be in UTF-16, which is one of glibc's modules. So a converter from it is really one
 * from wchar_t, and is fed a character at a time. spacectl opens one at once, and converts a whole text,
 * which has a byte order mark, in one call. */
static iconv_t from_utf16;

iconv_t __wrap_iconv_open(const char *to, const char *from) {
        if (!streq(from, "UTF-16"))
                return __real_iconv_open(to, from);
        return from_utf16 = __real_iconv_open(to, "WCHAR_T");
}

static wchar_t take_unit(char **in, size_t *left, bool is_big_endian) {
        const unsigned char *bytes = (const unsigned char *) *in;

        *in += 2;
        *left -= 2;
        return bytes[!is_big_endian] << 8 | bytes[is_big_endian];
}

size_t __wrap_iconv(iconv_t converter, char **in, size_t *in_left, char **out, size_t *out_left) {
        if (converter != from_utf16)
                return __real_iconv(converter, in, in_left, out, out_left);

        bool is_big_endian = *in_left >= 2 && take_unit(in, in_left, true) == 0xfeff;
        while (*in_left >= 2) {
                wchar_t c = take_unit(in, in_left, is_big_endian);

                /* A surrogate that stays unpaired is refused by the converter. */
                if (c >> 10 == 0xd800 >> 10 && *in_left >= 2) {
                        wchar_t low = take_unit(in, in_left, is_big_endian);

                        c = low >> 10 == 0xdc00 >> 10 ? 0x10000 + ((c & 0x3ff) << 10 | (low & 0x3ff)) : c;
                }
                if (__real_iconv(converter, &(char *) { (char *) &c }, &(size_t) { sizeof(c) }, out,
                                 out_left) == SIZE_MAX)
                        return SIZE_MAX;
        }
        return *in_left == 0 ? 0 : SIZE_MAX;
}

int __wrap_iconv_close(iconv_t converter) {
        if (converter == from_utf16)
                from_utf16 = NULL;
        return __real_iconv_close(converter);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

/* In place of lib/base/version.c, which asks the host if that is a node. */
const char *release_version(void) {
        return SPACE_VERSION;
}
