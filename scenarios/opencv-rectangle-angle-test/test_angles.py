import cv2
import pytest


@pytest.fixture(params=[15.0, 60.0])
def angle(request):
    return request.param


def test_a_rectangle_gives_its_angle_back(angle):
    corners = cv2.boxPoints(((0.0, 0.0), (40.0, 10.0), angle))
    assert cv2.minAreaRect(corners)[2] == pytest.approx(angle, abs=0.1)
