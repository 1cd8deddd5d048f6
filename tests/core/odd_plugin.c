/* A plugin that is built several times, each with one thing wrong. */
#include <oprun/plugin.h>

#if defined(ODD_OTHER_ABI)
#define ABI (OPRUN_ABI + 1)
#else
#define ABI OPRUN_ABI
#endif

#if defined(ODD_MISSING_SYMBOL)
void nowhere_defined(void *instance);
static void shut_down(void *instance) {
    nowhere_defined(instance);
}
#else
#define shut_down NULL
#endif

#if defined(ODD_FAST_MATH)
#include <fenv.h>
/* Newer linkers no longer add the start-up code of -ffast-math to a shared object, so this one
 * also changes the mode by hand. */
__attribute__((constructor)) static void change_mode(void) {
    fesetround(FE_TOWARDZERO);
}
#endif

static const oprun_plugin plugin = {
    .size = sizeof plugin, .abi = ABI, .name = "odd", .shutdown = shut_down};

const oprun_plugin *oprun_plugin_entry(void) {
    return &plugin;
}
