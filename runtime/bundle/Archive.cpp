#include "runtime/bundle/Archive.h"

#include "runtime/bundle/CompileJob.h"
#include "runtime/bundle/Fields.h"
#include "runtime/support/Digest.h"

namespace mlxcel {

// These names are stored in users' bundles. Add to them freely, but never rename one or change
// what its absence means.
MLXCEL_NAMES(StateLayout::Kind, "paged", "ring", "per_slot", "flat")
MLXCEL_NAMES(Buffer::Kind, "weight", "parameter", "constant", "state", "exchange", "arena",
             "snapshots", "cached_experts", "expert_table")
MLXCEL_NAMES(Buffer::Role, "model", "sampler_settings", "tokens", "page_table", "long_pieces")
MLXCEL_NAMES(Entry::Kind, "generate", "draft", "draft_context", "cut_draft", "settle", "steer",
             "encode", "pool", "admit")
MLXCEL_NAMES(Entry::Port::Role, "other", "logits", "hidden", "draft_input", "draft_output",
             "draft_proposals")
MLXCEL_NAMES(Vision, "none", "embeddings", "tower")
MLXCEL_NAMES(Mode, "decode", "prefill", "score", "move")
MLXCEL_NAMES(Launch::Action, "run", "send", "receive", "fetch", "collect")

MLXCEL_FIELDS(Format, encoding, bits, group, scales)
MLXCEL_FIELDS(Target, name, isa, prefillRows, fuseRouting, multiprocessors,
              threadsPerMultiprocessor, sharedBytesPerBlock, sharedBytesPerMultiprocessor, l2Bytes,
              dependentLaunch, sharesHostMemory)
MLXCEL_FIELDS(CompileOptions, target, fuse, decodeRows, tailRows, drafter, cpuExpertLayers, kvCache,
              sequenceRows, vision, cpuDenseLayers, cachesExperts, rank, ranks)
MLXCEL_FIELDS(Contract, argumentBytes, weightLayout, sequenceRows, sampledStride,
              mailboxWordsPerRow)
MLXCEL_FIELDS(Share, whole, bounds)
MLXCEL_FIELDS(TensorSlice, checkpoint, tensor, format, experts, firstRow, rows, columns, transposed,
              expertShare, rowShare, columnShare)
MLXCEL_FIELDS(StateLayout, kind, format, bytes)
MLXCEL_FIELDS(Buffer, kind, name, slice, values, multiplied, onHost, bytes, rowBytes, state, role)
MLXCEL_FIELDS(Module, name, onHost, source, binary)
MLXCEL_FIELDS(Extent, base, divisor, multiplier, extra)
MLXCEL_FIELDS(Function, name, module, grid, threads, sharedBytes, registers, spillBytes,
              staticSharedBytes)
MLXCEL_FIELDS(Gemm, weightOperand, resultOperand, addendOperand, inputOperand, weightOffset,
              inputOffset, resultOffset, rows, columns, weightPitch, inputPitch, resultPitch)
MLXCEL_FIELDS(Phase, function, gemm)
MLXCEL_FIELDS(Work, rowBytes, sequenceBytes, expertBytes, expertShare, floatProducts,
              integerProducts, productsPerPosition)
MLXCEL_FIELDS(Kernel, name, kind, category, key, tiles, candidates, phases, mainPhase, onHost,
              bytes, bytesPerPosition, window, weightReads, work)
MLXCEL_FIELDS(Operand, buffer, offset, rowBytes, isInPieces)
MLXCEL_FIELDS(Launch::Fetch, experts)
MLXCEL_FIELDS(Launch::Collect, operand, width)
MLXCEL_FIELDS(Launch, kernel, operands, action, overlapsPredecessor, number, scope)
MLXCEL_FIELDS(Entry::Port, role, buffer)
MLXCEL_FIELDS(Entry, kind, inputs, outputs)
MLXCEL_FIELDS(Program, entry, mode, rows, launches, joinsSteps, ownScratch)
MLXCEL_FIELDS(Plan, target, contract, buffers, modules, functions, kernels, entries, programs,
              scratchBytes, properties, rewindsOneStepOnly, ringSlack, tailRows)
MLXCEL_FIELDS(PlanOrigin, options, fingerprints, hostIsa, cudaLibrary)
MLXCEL_FIELDS(StoredPlan, origin, plan, ir)
MLXCEL_FIELDS(CompiledModule, binary, log)
MLXCEL_FIELDS(CompileJob, checkpoints, options, tiles, dumpFolder, figures, irFile, describes)

std::string sealEnvelope(std::string_view kind, int version, std::string_view fields) {
  return fmt::format("mlxcel {} {}\n{}\n{}", kind, version, digest({fields}), fields);
}

Envelope openEnvelope(std::string_view kind, std::string_view bytes) {
  const auto line = [&] {
    const size_t end = bytes.find('\n');
    if (end == bytes.npos)
      fail("it is damaged: it ends too early");
    return std::exchange(bytes, bytes.substr(end + 1)).substr(0, end);
  };
  const std::string heading = fmt::format("mlxcel {} ", kind);
  if (!bytes.starts_with(heading))
    fail("it is not an mlxcel {}", kind);
  const std::string_view version = line().substr(heading.size()), expected = line();
  if (expected != digest({bytes}))
    fail("it is damaged: its checksum is wrong");
  return {version, bytes};
}

template <typename Record>
std::string archive(std::string_view kind, const Record &record) {
  std::string bytes;
  Json::to_cbor(fields::write(record), bytes);
  return sealEnvelope(kind, ArchiveVersion, bytes);
}

template <typename Record>
Record unarchive(std::string_view kind, std::string_view bytes) {
  const Envelope envelope = openEnvelope(kind, bytes);
  if (envelope.version != std::to_string(ArchiveVersion))
    fail("it has format version {}, and this program reads {}", printable(envelope.version),
         ArchiveVersion);
  Record record;
  try {
    fields::read(parseCbor(envelope.fields, "it"), record);
  } catch (const Json::exception &error) {
    fail("it is damaged: {}", printable(error.what()));
  }
  return record;
}

template std::string archive(std::string_view, const StoredPlan &);
template std::string archive(std::string_view, const CompileOptions &);
template std::string archive(std::string_view, const CompiledModule &);
template std::string archive(std::string_view, const CompileJob &);
template std::string archive(std::string_view, const TunedTiles &);
template CompileOptions unarchive(std::string_view, std::string_view);
template StoredPlan unarchive(std::string_view, std::string_view);
template CompiledModule unarchive(std::string_view, std::string_view);
template CompileJob unarchive(std::string_view, std::string_view);
template TunedTiles unarchive(std::string_view, std::string_view);

} // namespace mlxcel
