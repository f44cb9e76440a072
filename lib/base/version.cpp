#include "rocesniff/base/version.h"

namespace rocesniff {

std::string_view version() { return ROCESNIFF_VERSION; }

}  // namespace rocesniff
