/* Takes the place of this folder's other files in a server without tpm2-tss. */
#include "counters/remote/register.h"

sl_status sl_tpm_open(const sl_register_settings *settings, sl_register **out) {
    (void)settings;
    (void)out;
    return sl_fail(SL_INVALID, "this server was built without the TPM counter; make one that has "
                               "it with `sealite build --with-tpm`");
}
