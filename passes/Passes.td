include "mlir/Pass/PassBase.td"

class EntryPass<string flag> : Pass<flag, "::mlxcel::dec::EntryOp">;

class FusionPass<string flag> : EntryPass<flag> {
  let options = [Option<"explain", "explain", "bool", "false",
                        "Give each decision, and each refusal's reason, as a remark">];
}

def Decompose : EntryPass<"dec-decompose"> {
  let summary = "Replace named ops by their maps, and drop what nothing uses";
}

def QuantizeCaches : Pass<"dec-quantize-caches", "::mlir::ModuleOp"> {
  let summary = "Give every float16 cache a quantised format";
  let options = [Option<"format", "format", "std::string", "\"q8_0\"", "q8_0 or q4_0">];
}

def SplitAmongRanks : Pass<"dec-split-among-ranks", "::mlir::ModuleOp"> {
  let summary = "Keep one rank's share of the heads, columns and vocabulary, and collect the rest";
  let options = [Option<"rank", "rank", "int", "0", "Which one, from 0">,
                 Option<"ranks", "ranks", "int", "2", "How many there are">];
}

def PlaceExperts : Pass<"dec-place-experts", "::mlir::ModuleOp"> {
  let summary = "Put some layers' routed experts and MLPs on the CPU, and every hashed table";
  let options = [Option<"layers", "layers", "int", "0", "How many layers' experts, from the first">,
                 Option<"routing", "routing", "bool", "true", "The CPU picks the experts too">,
                 Option<"dense", "dense", "int", "0", "How many layers' MLPs, from the first">,
                 Option<"cache", "cache", "bool", "false",
                        "The other layers' experts too, with a cache of them on the GPU">];
}

def FormKernels : EntryPass<"dec-form-kernels"> {
  let summary = "Give each anchor a fusion of its own";
  let options = [Option<"maps", "maps", "bool", "false", "Each map too, so that nothing fuses">];
}

def MergeSiblings : FusionPass<"dec-merge-siblings"> {
  let summary = "Merge the matmuls of one input";
}

def FuseRouting : FusionPass<"dec-fuse-routing"> {
  let summary = "Move top_k into the kernel of the experts that it chooses";
}

def FuseEpilogues : FusionPass<"dec-fuse-epilogues"> {
  let summary = "Move maps into the kernel whose results they read";
}

def FusePrologues : FusionPass<"dec-fuse-prologues"> {
  let summary = "Move maps into the first kernel that reads them";
}

def FlattenHooks : EntryPass<"dec-flatten-hooks"> {
  let summary = "Compose each fusion's maps into one for each hook";
}

def OverlapHost : EntryPass<"dec-overlap-host"> {
  let summary = "Move the GPU's independent work behind the CPU's, so that both run at once";
}

def OutlineKernels : Pass<"dec-outline-kernels", "::mlir::ModuleOp"> {
  let summary = "Turn fusions into launches of named kernels, and merge equal kernels";
}

def Tile : Pass<"dec-tile", "::mlir::ModuleOp"> {
  let summary = "Choose each kernel's tiles";
  let options = [Option<"targetName", "target", "std::string", "\"cpu\"", "cpu or sm_NN">];
}

def PlanBuffers : EntryPass<"dec-plan-buffers"> {
  let summary = "Place the activations in one arena";
}

def PlanOverlap : EntryPass<"dec-plan-overlap"> {
  let summary = "Decide which launches a GPU may start before their predecessors finish";
}
