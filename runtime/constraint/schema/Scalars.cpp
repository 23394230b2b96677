#include "runtime/constraint/schema/Scalars.h"

#include "runtime/constraint/Format.h"
#include "runtime/constraint/Limits.h"
#include "runtime/constraint/Pattern.h"

#include <cmath>

namespace mlxcel::constraint {
namespace {

/// Any other is a remark, as JSON Schema has it.
constexpr std::string_view KnownFormats[] = {"date",     "time", "date-time", "duration", "email",
                                             "hostname", "ipv4", "ipv6",      "uri",      "uuid"};

/// XGrammar's bounds are 64-bit integers.
constexpr double LargestBound = 0x1p62;
/// Between bounds it writes at most six decimals.
constexpr double StepsInOne = 1e6;

/// XGrammar's own counted strings hold no escape. The raw DEL makes it take this pattern as a plain
/// rule, which can spell them out. Counting to a bound that way takes a tenth of a second a token.
std::string patternForAtLeast(int64_t least) {
  constexpr std::string_view Plain = "[^\"\\\\\\x00-\\x1f\x7f]", Escape = R"(\\["\\bfnrt])";
  return fmt::format("({0}|{1}){0}{{{2}}}{0}*({1}{0}*)*", Plain, Escape, least - 1);
}

void addLength(Json &string, const Conjunction &schema, const SchemaOptions &options) {
  const int64_t least = schema.count("minLength").value_or(0);
  std::optional<int64_t> most = schema.count("maxLength");
  const Located where = schema.all(most ? "maxLength" : "minLength")[0];
  if (string.contains("pattern"))
    return omitOrRefuse(options, where, "a length is not supported beside a pattern");
  if (least > limits::CountedLength)
    return omitOrRefuse(options, where,
                        fmt::format("minLength is above {}", limits::CountedLength));
  if (most > limits::CountedLength)
    most.reset();
  if (!most && least == 0)
    return;
  if (options.hasRawStrings && options.omissions) // An agent's many tools would take many seconds.
    return omitOrRefuse(options, where, "this model's lengths count only for a forced tool");
  if (options.hasRawStrings && most.value_or(least) > limits::RawStringLength)
    return omitOrRefuse(
        options, where,
        fmt::format("in this model's calls a length is at most {}", limits::RawStringLength));
  string[RawLength] = {least, most.value_or(-1)};
  if (options.hasRawStrings)
    string["pattern"] =
        most ? fmt::format("[^<]{{{},{}}}", least, *most) : fmt::format("[\\s\\S]{{{},}}", least);
  else if (!most)
    string["pattern"] = patternForAtLeast(least);
  else
    string.update({{"minLength", least}, {"maxLength", *most}});
}

/// Empty if XGrammar can write a number of the range, or there is none. Else it would write
/// nothing.
std::string_view whyUnwritable(const Range &range, bool isInteger) {
  if (range.least >= range.most && (!isInteger || !range.holds(range.least)))
    return {};
  if (range.least > LargestBound || range.most < -LargestBound)
    return "no number within these bounds is below 2^62 in size";
  const double nearest = std::round((range.least + range.most) / 2 * StepsInOne) / StepsInOne;
  if (!isInteger && range.most - range.least < 2 / StepsInOne && !range.holds(nearest))
    return "no number within these bounds has at most 6 decimals";
  return {};
}

Json integersIn(const Range &range) {
  const auto inward = [](double bound, bool isExcluded, double direction) {
    return isExcluded ? std::nextafter(bound, direction * INFINITY) : bound;
  };
  const double least = std::ceil(inward(range.least, range.excludesLeast, 1));
  const double most = std::floor(inward(range.most, range.excludesMost, -1));
  if (least > most)
    return nullptr;
  Json integer = {{"type", "integer"}};
  if (std::isfinite(least))
    integer["minimum"] = int64_t(std::max(least, -LargestBound));
  if (std::isfinite(most))
    integer["maximum"] = int64_t(std::min(most, LargestBound));
  return integer;
}

Json numbersIn(const Range &range) {
  if (range.least >= range.most)
    return range.holds(range.least) ? Json{{"enum", {range.least}}} : Json();
  Json number = {{"type", "number"}};
  if (std::isfinite(range.least))
    number[range.excludesLeast ? "exclusiveMinimum" : "minimum"] = range.least;
  if (std::isfinite(range.most))
    number[range.excludesMost ? "exclusiveMaximum" : "maximum"] = range.most;
  return number;
}

} // namespace

void omitOrRefuse(const SchemaOptions &options, const Located &where, std::string_view problem) {
  if (!options.omissions)
    where.refuse(problem);
  options.omissions->push_back(fmt::format("at {}: {}", where.path, problem));
}

std::optional<std::string> usablePattern(std::string_view pattern, const Located &where,
                                         const SchemaOptions &options) {
  try {
    std::string whole = wholeMatchPattern(pattern);
    if (options.hasRawStrings)
      format::check(format::regex(whole));
    else
      format::checkJsonPattern(whole);
    return whole;
  } catch (const Error &error) {
    omitOrRefuse(options, where, error.what());
    return std::nullopt;
  }
}

Json simplifyString(const Conjunction &schema, const SchemaOptions &options) {
  const int64_t least = schema.count("minLength").value_or(0);
  const std::optional<int64_t> most = schema.count("maxLength");
  if (most && least > most)
    return nullptr;
  Json string = {{"type", "string"}};
  const std::vector<Located> patterns = schema.all("pattern");
  for (const Located &pattern : patterns) {
    if (!pattern->is_string())
      pattern.refuse("expected a string");
    if (*pattern != *patterns[0])
      omitOrRefuse(options, pattern, "only one pattern is supported for a string");
    else if (const auto usable = usablePattern(pattern->get<std::string_view>(), pattern, options))
      string["pattern"] = *usable;
  }
  if (least > 0 || most)
    addLength(string, schema, options);
  else if (patterns.empty())
    for (const Located &format : schema.all("format"))
      if (format->is_string() && std::ranges::count(KnownFormats, format->get<std::string_view>()))
        string["format"] = *format;
  return string;
}

Json simplifyNumber(const Conjunction &schema, type::Set types, const SchemaOptions &options) {
  const Range range(schema);
  const std::vector<Located> steps = schema.all("multipleOf");
  const auto isWhole = [](const Located &step) { return step->is_number_integer(); };
  const bool isInteger = !(types & type::Fraction) || std::ranges::any_of(steps, isWhole);
  if (const std::string_view problem = whyUnwritable(range, isInteger); !problem.empty()) {
    for (const char *bound : {"minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum"})
      for (const Located &where : schema.all(bound))
        omitOrRefuse(options, where, problem);
    return {{"type", isInteger ? "integer" : "number"}};
  }
  Json number = isInteger ? integersIn(range) : numbersIn(range);
  for (const Located &step : steps) {
    if (number.is_null() || *step == 1)
      continue;
    if (!isWhole(step) || number.contains("multipleOf")) {
      omitOrRefuse(options, step, "only one multipleOf is supported, and only a whole number");
      continue;
    }
    Json stepped = number;
    stepped["multipleOf"] = *step;
    try {
      format::check(format::value(stepped));
      number = std::move(stepped);
    } catch (const Error &) {
      omitOrRefuse(
          options, step,
          "multipleOf must be positive, with no bounds or with two near ones that hold a multiple");
    }
  }
  return number;
}

} // namespace mlxcel::constraint
