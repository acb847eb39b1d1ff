#!/usr/bin/env python3
"""Prints src/sys.rs from the headers of CUDA 12 and 13.

Usage: generate.py CUDA_12_INCLUDE_FOLDER CUDA_13_INCLUDE_FOLDER
"""
import pathlib, re, subprocess, sys, tempfile, textwrap

# The fields of cudaDeviceProp that are not zero on the simulated device, and their attributes
# where the name does not give that.
FIELDS = """sharedMemPerBlock=MaxSharedMemoryPerBlock regsPerBlock=MaxRegistersPerBlock warpSize memPitch=MaxPitch
maxThreadsPerBlock maxThreadsDim[0]=MaxBlockDimX maxThreadsDim[1]=MaxBlockDimY maxThreadsDim[2]=MaxBlockDimZ
maxGridSize[0]=MaxGridDimX maxGridSize[1]=MaxGridDimY maxGridSize[2]=MaxGridDimZ totalConstMem=TotalConstantMemory
major=ComputeCapabilityMajor minor=ComputeCapabilityMinor textureAlignment texturePitchAlignment multiProcessorCount
canMapHostMemory surfaceAlignment concurrentKernels pciBusID=PciBusId asyncEngineCount unifiedAddressing
memoryBusWidth=GlobalMemoryBusWidth l2CacheSize persistingL2CacheMaxSize=MaxPersistingL2CacheSize
maxThreadsPerMultiProcessor streamPrioritiesSupported globalL1CacheSupported localL1CacheSupported
sharedMemPerMultiprocessor=MaxSharedMemoryPerMultiprocessor regsPerMultiprocessor=MaxRegistersPerMultiprocessor
managedMemory concurrentManagedAccess computePreemptionSupported canUseHostPointerForRegisteredMem cooperativeLaunch
sharedMemPerBlockOptin=MaxSharedMemoryPerBlockOptin maxBlocksPerMultiProcessor=MaxBlocksPerMultiprocessor
accessPolicyMaxWindowSize=MaxAccessPolicyWindowSize reservedSharedMemPerBlock=ReservedSharedMemoryPerBlock
hostRegisterSupported memoryPoolsSupported""".split()
ONLY = {12: "clockRate deviceOverlap=GpuOverlap memoryClockRate singleToDoublePrecisionPerfRatio".split(), 13: ["hostNumaId"]}
FOLDERS = {12: sys.argv[1], 13: sys.argv[2]}


def evaluate(version, expressions):
    lines = "".join(f'printf("%lu\\n", (unsigned long)({it}));' for it in expressions)
    source = f"#include <cuda.h>\n#include <cuda_runtime_api.h>\n#include <stdio.h>\nint main() {{ {lines} }}"
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["cc", "-x", "c", "-I", FOLDERS[version], "-", "-o", folder + "/a"], input=source, text=True, check=True)
        return subprocess.check_output(folder + "/a", text=True).split()


def table(declaration, rows):
    text = textwrap.fill(" ".join(row.replace(" ", "~") + "," for row in rows), 116)
    print(f"#[rustfmt::skip]\npub const {declaration} = &[\n{textwrap.indent(text, '    ').replace('~', ' ')}\n];")


print("//! What the runtime needs of CUDA's headers, written by `generate.py`.\n#![allow(non_upper_case_globals)]\n")
sources = (it.read_text() for it in pathlib.Path(__file__).with_name("src").glob("*.rs"))
names = sorted({name for text in sources for name in re.findall(r"\bsys::(\w+)", text) if name[:2] in ("CU", "cu")})
for name, value in zip(names, evaluate(13, names)):
    print(f"pub const {name}: u32 = {value};")

errors = re.findall(r"^ +(cudaSuccess|cudaError\w+) +=", open(FOLDERS[13] + "/driver_types.h").read(), re.M)
print("\n/// Each `cudaError_t` and its name.")
table("ERRORS: &[(u32, &std::ffi::CStr)]", (f'({value}, c"{name}")' for name, value in zip(errors, evaluate(13, errors))))

for version in FOLDERS:
    expressions = ["sizeof(struct cudaDeviceProp)"]
    for field, _, attribute in (it.partition("=") for it in FIELDS + ONLY[version]):
        place = f"((struct cudaDeviceProp *)0)->{field}"
        expressions += [f"&{place}", f"sizeof {place}", "cudaDevAttr" + (attribute or field[0].upper() + field[1:])]
    size, *values = evaluate(version, expressions)
    print(f"\n/// The size of CUDA {version}'s `cudaDeviceProp`.\npub const PROPERTY_BYTES_{version}: usize = {size};")
    print("/// The offset, size and attribute of its fields.")
    table(f"PROPERTIES_{version}: &[(usize, usize, u32)]", (f"({', '.join(values[at:at + 3])})" for at in range(0, len(values), 3)))
