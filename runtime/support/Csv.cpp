#include "runtime/support/Csv.h"

#include "runtime/support/Error.h"
#include "runtime/support/OutputFile.h"
#include "runtime/support/Text.h"
#include "runtime/support/TextEncoding.h"

namespace mlxcel {
namespace {

constexpr const char *Waiting = "waiting for another writer of the CSV file";

std::string csvCell(std::string text) {
  if (text.find_first_of("=+-@\t\r") == 0)
    text.insert(0, "'");
  if (text.find_first_of(",\"\r\n") == text.npos)
    return text;
  std::string quoted = "\"";
  for (const char letter : text)
    quoted.append(letter == '"' ? 2 : 1, letter);
  return quoted + '"';
}

} // namespace

std::string csvLine(const CsvRow &row) {
  CsvRow cells;
  for (const std::string &text : row)
    cells.push_back(csvCell(text));
  return join(cells, ",") + '\n';
}

CsvFile::CsvFile(const Path &path, const CsvRow &columns) : path(path) {
  OutputFile file(path);
  file.lock(Waiting);
  const std::string heading = csvLine(columns);
  if (file.size() == 0)
    file.write(0, heading);
  std::string bytes = readFile(path);
  if (isWideText(bytes))
    fail("{} is not UTF-8, so no row can be added: save it as UTF-8", path.string());
  const std::string text = decodeText(std::move(bytes), path.string());
  if (text.substr(0, text.find_first_of("\r\n")) + '\n' != heading)
    fail("{} has other columns, so no row can be added: name another file", path.string());
}

void CsvFile::append(const CsvRow &row) const {
  OutputFile file(path);
  file.lock(Waiting);
  file.write(file.size(), (readFile(path).ends_with('\n') ? "" : "\n") + csvLine(row));
}

} // namespace mlxcel
