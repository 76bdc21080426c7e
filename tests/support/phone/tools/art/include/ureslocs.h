/* Debian's ICU leaves out this private header. libcore needs one name from it. */
#define U_ICUDATA_CURR U_ICUDATA_NAME "-curr"
