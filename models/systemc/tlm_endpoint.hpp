#pragma once

#include <tlm_utils/simple_initiator_socket.h>

#include <systemc>
#include <tlm>

#include "models/pcie/endpoint.hpp"
#include "models/systemc/simulation.hpp"

namespace peerlane::models {

/// Marks a read whose completions may pass writes.
struct RelaxedOrdering : tlm::tlm_extension<RelaxedOrdering> {
  [[nodiscard]] tlm_extension_base* clone() const override { return new RelaxedOrdering; }
  void copy_from(const tlm_extension_base& /*other*/) override {}
};

/// Where a device meets the fabric: two TLM-2.0 sockets with the generic payload.
///
/// The device's DMA binds to `dma`, at bus addresses. With nb_transport, any number of requests may
/// be open: each is accepted at once with END_REQ, and ends with BEGIN_RESP when its last byte has
/// arrived. b_transport works from a thread. Delays on these calls must be zero.
///
/// `bar` binds to the device's registers or memory, which get b_transport at offsets in the window.
/// They must answer without waiting. The endpoint's settings give their latency.
class TlmEndpoint : public sc_core::sc_module,
                    private pcie::Target,
                    private tlm::tlm_fw_transport_if<> {
 public:
  tlm::tlm_target_socket<> dma{"dma"};
  tlm_utils::simple_initiator_socket<TlmEndpoint> bar{"bar"};

  TlmEndpoint(const sc_core::sc_module_name& module_name, Simulation& simulation,
              pcie::Endpoint& endpoint, std::uint64_t bar_size);

  [[nodiscard]] BusAddress bar_address() const { return bar_address_; }
  /// The next request on `dma` is a write of these bytes. Its data is only room to make them in.
  void write_next_by(const Formula& formula) { formula_ = formula; }

 private:
  struct Request : pcie::Transfer {
    void done() override { owner->respond(*this); }
    TlmEndpoint* owner = nullptr;
    tlm::tlm_generic_payload* payload = nullptr;
    sc_core::sc_event* ended = nullptr;  ///< For b_transport.
  };

  tlm::tlm_sync_enum nb_transport_fw(tlm::tlm_generic_payload& payload, tlm::tlm_phase& phase,
                                     sc_core::sc_time& delay) override;
  void b_transport(tlm::tlm_generic_payload& payload, sc_core::sc_time& delay) override;
  bool get_direct_mem_ptr(tlm::tlm_generic_payload& /*payload*/,
                          tlm::tlm_dmi& /*region*/) override {
    return false;
  }
  unsigned transport_dbg(tlm::tlm_generic_payload& /*payload*/) override { return 0; }

  /// Returns false when it refuses the payload.
  bool begin(tlm::tlm_generic_payload& payload, sc_core::sc_event* ended);
  void respond(Request& request);
  bool access(tlm::tlm_command command, BusAddress address, std::span<std::byte> data);
  bool read(const pcie::Endpoint& requester, BusAddress address,
            std::span<std::byte> data) override;
  bool write(const pcie::Endpoint& requester, BusAddress address,
             std::span<const std::byte> data) override;

  Simulation& simulation_;
  pcie::Endpoint& endpoint_;
  BusAddress bar_address_;
  Formula formula_;
  Pool<Request> requests_;
  tlm::tlm_generic_payload access_;
};

}  // namespace peerlane::models
