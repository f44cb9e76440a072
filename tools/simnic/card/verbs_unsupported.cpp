// Verbs that a sniffer has no use for. Left out, they would reach the real library and crash on a simulated context.
// They ignore their arguments, so this file does without verbs.h and its prototypes.
#include <cerrno>

#define SIMNIC_REFUSE(name, type, result)                         \
  extern "C" __attribute__((visibility("default"))) type name() { \
    errno = EOPNOTSUPP;                                           \
    return result;                                                \
  }
#define SIMNIC_NO_OBJECT(name) SIMNIC_REFUSE(name, void*, nullptr)
#define SIMNIC_NO_CALL(name) SIMNIC_REFUSE(name, int, EOPNOTSUPP)

SIMNIC_NO_OBJECT(ibv_create_ah)
SIMNIC_NO_OBJECT(ibv_create_ah_from_wc)
SIMNIC_NO_OBJECT(ibv_create_srq)
SIMNIC_NO_OBJECT(ibv_import_device)
SIMNIC_NO_OBJECT(ibv_import_dm)
SIMNIC_NO_OBJECT(ibv_import_mr)
SIMNIC_NO_OBJECT(ibv_import_pd)
SIMNIC_NO_OBJECT(ibv_qp_to_qp_ex)
SIMNIC_NO_OBJECT(ibv_reg_dmabuf_mr)
SIMNIC_NO_OBJECT(mlx5dv_create_cq)
SIMNIC_NO_OBJECT(mlx5dv_create_qp)
SIMNIC_NO_OBJECT(mlx5dv_create_wq)
SIMNIC_NO_OBJECT(mlx5dv_open_device)
SIMNIC_NO_CALL(_ibv_query_comp_cntr_caps)
SIMNIC_NO_CALL(ibv_attach_mcast)
SIMNIC_NO_CALL(ibv_detach_mcast)
SIMNIC_NO_CALL(ibv_query_ece)
SIMNIC_NO_CALL(ibv_query_port_speed)
SIMNIC_NO_CALL(ibv_resize_cq)
SIMNIC_NO_CALL(ibv_set_ece)
SIMNIC_NO_CALL(mlx5dv_init_obj)
SIMNIC_REFUSE(ibv_get_pkey_index, int, -1)
SIMNIC_REFUSE(ibv_init_ah_from_wc, int, -1)
SIMNIC_REFUSE(ibv_rereg_mr, int, -1)
SIMNIC_REFUSE(ibv_query_qp_data_in_order, int, 0)
