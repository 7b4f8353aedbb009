"""The collateral that Intel's service would publish for the simulated processor."""

import json
from collections.abc import Sequence

from sealite_launcher.simulated import model
from sealite_launcher.simulated.authority import Signer, raw_signature, validity


def issue_collateral(
    root: Signer,
    pck_authority: Signer,
    signer: Signer,
    tcb_status: str = "UpToDate",
    advisories: Sequence[str] = (),
) -> bytes:
    """The JSON file that a profile's `attestation.collateral` names."""
    issued, expires = (moment.strftime("%Y-%m-%dT%H:%M:%SZ") for moment in validity())
    edition = {"issueDate": issued, "nextUpdate": expires, "tcbEvaluationDataNumber": 1}
    platform_level = {
        "tcb": {"sgxtcbcomponents": [{"svn": n} for n in model.CPU_SVN], "pcesvn": model.PCE_SVN},
        "tcbDate": issued,
        "tcbStatus": tcb_status,
        "advisoryIDs": list(advisories),
    }
    tcb_info = {
        "id": "SGX",
        "version": 3,
        **edition,
        "fmspc": model.FMSPC.hex(),
        "pceId": model.PCE_ID.hex(),
        "tcbType": 0,
        "tcbLevels": [platform_level],
    }
    qe_identity = {
        "id": "QE",
        "version": 2,
        **edition,
        "miscselect": "00000000",
        "miscselectMask": "FFFFFFFF",
        "attributes": model.QE_FLAGS.to_bytes(16, "little").hex(),
        "attributesMask": "FF" * 8 + "00" * 8,
        "mrsigner": model.QE_MRSIGNER.hex(),
        "isvprodid": model.QE_PRODUCT_ID,
        "tcbLevels": [
            {"tcb": {"isvsvn": model.QE_SVN}, "tcbDate": issued, "tcbStatus": "UpToDate"}
        ],
    }

    collateral = {
        "root_ca_crl": root.empty_revocation_list().hex(),
        "pck_crl": pck_authority.empty_revocation_list().hex(),
        "pck_crl_issuer_chain": pck_authority.chain_pem(),
    }
    for name, statement in (("tcb_info", tcb_info), ("qe_identity", qe_identity)):
        text = json.dumps(statement, separators=(",", ":"))
        collateral[name] = text
        collateral[f"{name}_signature"] = raw_signature(signer.key, text.encode()).hex()
        collateral[f"{name}_issuer_chain"] = signer.chain_pem()
    return json.dumps(collateral, indent=2).encode()
