// torch's build for CPUs refuses even fake CUDA tensors, and their backward pass, unless it finds a
// device guard and hooks for CUDA. This library must be loaded before torch looks for them.
#include <ATen/detail/CUDAHooksInterface.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>

namespace at {

struct Guard : c10::impl::NoOpDeviceGuardImpl<kCUDA> {
    Device getDevice() const override { return {kCUDA, 0}; }
    Stream getStream(Device) const noexcept override { return Stream(Stream::DEFAULT, {kCUDA, 0}); }
};
static c10::impl::DeviceGuardImplRegistrar registrar(kCUDA, new Guard);

struct CUDAHooks : CUDAHooksInterface {
    CUDAHooks(CUDAHooksArgs) {}
    void init() const override {}
    bool hasCUDA() const override { return true; }
    bool isBuilt() const override { return true; }
    bool hasPrimaryContext(DeviceIndex) const override { return false; }
};
REGISTER_CUDA_HOOKS(CUDAHooks);

}  // namespace at
