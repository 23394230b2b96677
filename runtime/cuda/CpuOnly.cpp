// This folder's interface in a build without the CUDA toolkit's headers.
#include "runtime/cuda/CudaDevice.h"
#include "runtime/cuda/Nvrtc.h"
#include "runtime/support/Error.h"

namespace mlxcel {

constexpr const char *Reason =
    "this build is CPU only: install the CUDA toolkit, or set CUDA_HOME, and "
    "run make build CMAKE_FLAGS=-DMLXCEL_CUDA=ON";

CudaDevices listCudaDevices() { return {{}, Reason}; }

std::unique_ptr<Device> openCudaDevice(int, std::optional<uint64_t>, int) { throw Error(Reason); }

void claimCudaContexts() {}

std::vector<CudaLibrary> cudaLibraries() { return {{"driver", false, Reason}}; }

CudaBinary compileCuda(const CudaSource &, std::span<const CudaSource>,
                       std::span<const std::string>, const std::string &) {
  throw Error(Reason);
}

std::string nvrtcIdentity() { throw Error(Reason); }

} // namespace mlxcel
