"""The page, and signing in to it."""

from pathlib import Path

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import FileResponse
from pydantic import BaseModel, Field

from tuner.service.access import SESSION_SECONDS, Access
from tuner.service.guard import Caller, cookie_name, is_from_the_page

PAGE = Path(__file__).parent.parent / "page"
POLICY = "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"


class Credentials(BaseModel):
    token: str = Field(max_length=1000)


class Identity(BaseModel):
    name: str
    admin: bool


def session_routes(access: Access) -> APIRouter:
    router = APIRouter(tags=["session"])

    @router.get("/", include_in_schema=False)
    def page() -> Response:
        return FileResponse(PAGE / "index.html", headers={"Content-Security-Policy": POLICY})

    @router.get("/session")
    def identify(user: Caller) -> Identity:
        """Whose token it is."""
        return Identity(name=user.name, admin=user.admin)

    @router.post("/session", status_code=204, include_in_schema=False)
    def sign_in(given: Credentials, request: Request, response: Response) -> None:
        if not (is_from_the_page(request) and (session := access.sign_in(given.token))):
            raise HTTPException(401, "That token is wrong, or has been revoked.")
        response.set_cookie(
            cookie_name(request),
            session,
            SESSION_SECONDS,
            secure=request.url.scheme == "https",
            httponly=True,
            samesite="strict",
        )

    @router.delete("/session", status_code=204, include_in_schema=False)
    def sign_out(request: Request, response: Response) -> None:
        access.sign_out(request.cookies.get(cookie_name(request), ""))
        response.delete_cookie(cookie_name(request))

    return router
