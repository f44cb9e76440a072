file(READ ${INPUT} hex HEX)
string(LENGTH "${hex}" digits)
math(EXPR size "${digits} / 2")
string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${hex}")
file(WRITE ${OUTPUT} "#include <string_view>
namespace rocesniff::embedded {
extern const std::string_view ${SYMBOL};
const std::string_view ${SYMBOL}{\"${escaped}\", ${size}};
}
")
