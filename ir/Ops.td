include "ir/StructureOps.td"
include "ir/RiderOps.td"
include "ir/AnchorOps.td"
