/* Debian's ICU leaves out this private header, but its library exports the class. */
#pragma once
#include <unicode/strenum.h>
#include <unicode/uenum.h>

namespace U_ICU_NAMESPACE {
class UStringEnumeration : public StringEnumeration {
 public:
  UStringEnumeration(UEnumeration *adopted);
  ~UStringEnumeration() override;
  int32_t count(UErrorCode &) const override;
  const UnicodeString *snext(UErrorCode &) override;
  void reset(UErrorCode &) override;

 private:
  UEnumeration *adopted;
};
}
