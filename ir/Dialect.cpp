// The generated definitions, and the syntax that TableGen cannot spell.
#include "ir/CacheFormats.h"
#include "ir/Dec.h"
#include "kernels/common/State.h"
#include "runtime/checkpoint/Chunks.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlxcel::dec;

/// `[(d0) -> (d0 mod 64)]`, or nothing for the identity.
static ParseResult parseColumns(OpAsmParser &parser, AffineMapAttr &columns) {
  AffineMap map = AffineMap::getMultiDimIdentityMap(1, parser.getContext());
  if (succeeded(parser.parseOptionalLSquare()) &&
      (parser.parseAffineMap(map) || parser.parseRSquare()))
    return failure();
  columns = AffineMapAttr::get(map);
  return success();
}

static void printColumns(OpAsmPrinter &printer, Operation *, AffineMapAttr columns) {
  if (!columns.getValue().isIdentity())
    printer.getStream() << '[' << columns.getValue() << ']';
}

/// `[1.0, 0x7F800000]`. MLIR's own syntax for this attribute keeps only 7 digits.
static ParseResult parseFloats(OpAsmParser &parser, DenseF32ArrayAttr &values) {
  SmallVector<float> floats;
  const auto parseOne = [&] {
    APFloat value(0.0F);
    const ParseResult result = parser.parseFloat(APFloat::IEEEsingle(), value);
    floats.push_back(value.convertToFloat());
    return result;
  };
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, parseOne))
    return failure();
  values = DenseF32ArrayAttr::get(parser.getContext(), floats);
  return success();
}

static void printFloats(OpAsmPrinter &printer, Operation *, DenseF32ArrayAttr values) {
  printer << '[';
  llvm::interleaveComma(values.asArrayRef(), printer,
                        [&](float value) { printer.printFloat(APFloat(value)); });
  printer << ']';
}

/// `unless [1, 4]`, or nothing for an empty list.
static ParseResult parseRaces(OpAsmParser &parser, DenseI64ArrayAttr &races) {
  races = DenseI64ArrayAttr::get(parser.getContext(), {});
  if (failed(parser.parseOptionalKeyword("unless")))
    return success();
  return parser.parseCustomAttributeWithFallback(races);
}

static void printRaces(OpAsmPrinter &printer, Operation *, DenseI64ArrayAttr races) {
  if (races.empty())
    return;
  printer << " unless ";
  printer.printStrippedAttrOrType(races);
}

static ParseResult parseLatent(AsmParser &parser, bool &latent) {
  latent = succeeded(parser.parseOptionalKeyword("latent"));
  return success();
}

static void printLatent(AsmPrinter &printer, bool latent) { printer << (latent ? "latent " : ""); }

#include "ir/Dialect.cpp.inc"
#include "ir/Interfaces.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "ir/Types.cpp.inc"
#define GET_OP_CLASSES
#include "ir/Ops.cpp.inc"

namespace mlxcel::dec {

void DecDialect::initialize() {
  addTypes<
#define GET_TYPEDEF_LIST
#include "ir/Types.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "ir/Ops.cpp.inc"
      >();
}

static bool isSize(int64_t size) { return size > 0 && size <= MaxWidth; }

static bool isRows(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && tensor.getRank() == 2 && tensor.isDynamicDim(0) && isSize(tensor.getDimSize(1));
}

bool isFloatRows(Type type) { return isRows(type) && getElementTypeOrSelf(type).isF32(); }
bool isIdRows(Type type) { return isRows(type) && getElementTypeOrSelf(type).isInteger(32); }

bool isVector(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && tensor.getRank() == 1 && isSize(tensor.getDimSize(0)) &&
         tensor.getElementType().isF32();
}

bool isState(Type type) {
  return isa<CacheType, RunKeysType, HistoryType, RecurrentType, SamplerType, TokensType>(type);
}

int64_t widthOf(Value tensor) { return cast<RankedTensorType>(tensor.getType()).getShape().back(); }

RankedTensorType rowsType(MLIRContext *context, int64_t width) {
  return RankedTensorType::get({ShapedType::kDynamic, width}, Float32Type::get(context));
}

LogicalResult WeightType::verify(function_ref<InFlightDiagnostic()> error, int64_t rows,
                                 int64_t columns, StringRef format, int64_t experts) {
  if (rows < 1 || rows > INT32_MAX || !isSize(columns) || !isSize(experts))
    return error() << "a weight's sizes must be from 1 to " << MaxWidth << ", or to " << INT32_MAX
                   << " rows";
  const std::optional<Format> parsed = Format::parse(format);
  if (!parsed || parsed->encoding == Encoding::I64)
    return error() << "unknown weight format '" << format << "'";
  const int group = parsed->isFloat() ? 1 : ChunkWeights * chunkShape(*parsed).chunksPerGroup;
  if (columns % group)
    return error() << format << " needs a multiple of " << group << " columns, found " << columns;
  return success();
}

LogicalResult CacheType::verify(function_ref<InFlightDiagnostic()> error, int64_t heads,
                                int64_t headSize, StringRef format, int64_t window, bool latent) {
  if (!isSize(heads) || !isSize(headSize) || (window && !isSize(window)))
    return error() << "a cache's sizes must be from 1 to " << MaxWidth;
  if (!cacheBits(format))
    return error() << "a cache holds f16, q8_0 or q4_0, not '" << format << "'";
  if (latent && headSize % kernels::CacheChunk)
    return error() << "a latent cache needs a multiple of " << kernels::CacheChunk
                   << " columns, found " << headSize;
  return success();
}

LogicalResult RunKeysType::verify(function_ref<InFlightDiagnostic()> error, int64_t size,
                                  int64_t span) {
  constexpr int64_t MaxSize = 512;
  if (size < 1 || size > MaxSize || size % kernels::CacheChunk)
    return error() << "a run's key needs a multiple of " << kernels::CacheChunk
                   << " columns, up to " << MaxSize << ", found " << size;
  if (!kernels::isRunSpan(span))
    return error() << "a run must divide " << kernels::CacheBlock << " positions, found " << span;
  return success();
}

LogicalResult RecurrentType::verify(function_ref<InFlightDiagnostic()> error, int64_t heads,
                                    int64_t keySize, int64_t valueSize) {
  if (!isSize(heads) || !isSize(keySize) || !isSize(valueSize))
    return error() << "a recurrent state's sizes must be from 1 to " << MaxWidth;
  return success();
}

} // namespace mlxcel::dec
